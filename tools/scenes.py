"""Training images for the starter detector: real films, composed films, and things to ignore."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from kneeml.data.phantoms.exams import draw_exam
from kneeml.data.phantoms.films import draw_film, draw_hand
from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.xray.geometry import Box, joint_of


def load_films(folder, held_out, shrink=1):
    """Each film's pixels, and its frames by side. Every fifth film is for measuring only."""
    for number, (name, rows) in enumerate(pd.read_csv(folder / "boxes.csv").groupby("image")):
        if (number % 5 == 0) == held_out:
            image = Image.open(folder / name).convert("L").reduce(shrink)
            boxes = {r.side: Box(r.x1, r.y1, r.x2, r.y2) for r in rows.itertuples()}
            yield np.array(image), {s: b.scaled(1 / shrink, 1 / shrink) for s, b in boxes.items()}


class Scenes:
    """Each kind gives pixels from 0 to 255, and the frames of the knees in them."""

    def __init__(self, crops, films, seed):
        self.crops, self.films, self.random = crops, films, np.random.default_rng(seed)

    def draw(self):
        kinds = {self.real: 26, self.composed: 30, self.crop: 8, self.close_up: 12}
        kinds |= {self.phantom: 7, self.no_knee: 17}
        shares = np.array(list(kinds.values())) / 100
        pixels, frames = list(kinds)[self.random.choice(len(kinds), p=shares)]()
        pixels = 255 * (pixels.clip(0, 255) / 255) ** np.exp(self.random.normal(0, 0.25))
        pixels = pixels + self.random.normal(0, self.random.uniform(0.5, 4), pixels.shape)
        return (255 - pixels if self.random.random() < 0.12 else pixels), frames

    def real(self):
        pixels, frames = self._pick(self.films)
        turned = Image.fromarray(pixels).rotate(angle := self.random.normal(0, 4), Image.BILINEAR)
        middle, moved = complex(*turned.size) / 2, []
        for frame in frames.values():
            arm = complex(*joint_of(frame).centre) - middle
            shift = arm * np.exp(-1j * np.radians(angle)) - arm
            moved.append(frame.moved(shift.real, shift.imag))
        return self._cut(np.array(turned), moved, self.random.choice([0.3, 1, 4, 12]))

    def composed(self):
        """OAI crops on a film, as they are or with their edges drawn out into a leg."""
        uniform, count = self.random.uniform, self.random.choice([1, 2], p=[0.35, 0.65])
        size = 112
        height, width = round(size * uniform(1.1, 4.5)), round(size * count * uniform(1.1, 2.6))
        film = np.full((height, width), uniform(0, 1) ** 3 * 160)
        film += uniform(0, 1) ** 3 * 0.4 * resize(self._noise(), height, width)
        frames, style = [], self.random.choice(["plain", "edge", "symmetric"], p=[0.35, 0.45, 0.2])
        for lane in np.array_split(np.arange(width), count):
            knee = resize(self._crop(), size, size)
            top = round(self.random.beta(3, 3) * (height - size))
            left = lane[0] + round(self.random.beta(2, 2) * (len(lane) - size))
            y, x = np.ogrid[-top : height - top, -left : width - left]
            outside = [np.maximum(np.maximum(-a, a - size + 1), 0) for a in (y, x)]
            reach = [uniform(10, 300), np.exp(uniform(1, 4.5))] if style != "plain" else [0.1, 0.1]
            cover = np.exp(-((outside[0] / reach[0]) ** 2) - (outside[1] / reach[1]) ** 2)
            # A quarter is reflected, and no more: the joint itself must not appear again.
            drawn = np.pad(knee, size // 4, "edge" if style == "plain" else style)
            rows, columns = (np.clip(a + size // 4, 0, len(drawn) - 1) for a in (y, x))
            film += cover * (drawn[rows, columns] - film)
            frames.append(Box(left, top, left + size, top + size))
        return self._cut(film, frames, self.random.choice([0.5, 4, 4]))

    def crop(self):
        return self._crop(), [Box(0, 0, 224, 224)]

    def close_up(self):
        """A crop in another hospital's framing: wider, tighter, or a band across the joint."""
        padded = np.pad(self._crop(), 80, "edge").astype(float)
        x = np.arange(-80, 304)
        fade = np.exp(-((np.maximum(np.abs(x - 112) - 112, 0) / self.random.uniform(10, 90)) ** 2))
        top, bottom = self.random.integers(-30, 100), self.random.integers(165, 250)
        left, right = self.random.integers(-80, 25), self.random.integers(200, 304)
        part = (padded * fade)[80 + top : 80 + bottom, 80 + left : 80 + right]
        return part, [Box(0, 0, 224, 224).moved(-left, -top)]

    def phantom(self):
        grades = self.random.integers(5, size=2)
        if self.random.random() < 0.4:
            crop = draw_crop(grades[0], "R", self.random.normal(1, 0.04), self.random)
            return crop, [Box(0, 0, 224, 224)]
        film, frames = draw_film(dict(zip("RL", grades, strict=True)), self.random)
        return self._cut(255 * film, list(frames.values()), 2)

    def no_knee(self):
        kinds = [self._noise, self._shapes, self._shapes, self._shaft, self._turned, self._other]
        return self._pick(kinds)(), []

    def _noise(self):
        shape = self.random.integers(120, 260, 2)
        scales = self.random.choice([0, 1, 3, 8, 20], (2, 2))
        return sum(window(gaussian_filter(self.random.random(shape), s)) / 2 for s in scales)

    def _shapes(self):
        """Overlapping shapes of all sizes have the statistics of photographs."""
        image = Image.new("L", self.random.integers(150, 260, 2).tolist())
        pen = ImageDraw.Draw(image)
        for _ in range(round(np.exp(self.random.uniform(1, 6)))):
            centre, radii = self.random.uniform(0, image.size), np.exp(self.random.uniform(1, 4.5))
            radii *= self.random.uniform(0.3, 1, 2)
            shape = self._pick([pen.ellipse, pen.ellipse, pen.rectangle, pen.line])
            shape([*(centre - radii), *(centre + radii)], int(self.random.integers(256)))
        smooth = gaussian_filter(np.array(image, float), self.random.uniform(0, 2.5))
        share = self.random.uniform(0, 0.5)
        return (1 - share) * smooth + share * resize(self._noise(), *smooth.shape)

    def _shaft(self):
        pixels, frames = self._pick(self.films)
        below = pixels[round(max(frame.y2 for frame in frames.values())) :]
        return below if len(below) > 60 else self._noise()

    def _turned(self):
        pixels, _ = self._pick([self.real, self.crop, self.composed])()
        return np.rot90(pixels, self.random.integers(1, 4))

    def _other(self):
        if self.random.random() < 0.6:
            return np.rot90(255 * draw_hand(self.random), self.random.integers(4))
        exam = draw_exam(2, self.random.integers(10**6), size=192)
        view = self._pick(list(exam.views.values()))
        return view[round(len(view) * self.random.uniform(0.25, 0.75))]

    def _cut(self, pixels, frames, margin):
        """A random window that holds every joint, with up to `margin` frames around them."""
        joints = np.array([joint_of(frame) for frame in frames])
        extra = self.random.uniform(0.05, margin, 4) * frames[0].width
        left, top = np.maximum(joints[:, :2].min(axis=0) - extra[:2], 0).astype(int)
        right, bottom = (joints[:, 2:].max(axis=0) + extra[2:]).astype(int)
        return pixels[top:bottom, left:right], [frame.moved(-left, -top) for frame in frames]

    def _crop(self):
        return np.array(Image.open(self._pick(self.crops)))

    def _pick(self, choices):
        return choices[self.random.integers(len(choices))]
