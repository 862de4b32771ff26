"""Training images for the screening network: knees, knees with metal, and things that are none."""

from string import ascii_uppercase, digits

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn.functional import grid_sample

from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.xray.geometry import JOINT_LINE
from kneeml.runtime.xray.screening import SIZE
from tools.drawings import SIDE, Implants, Joints, blur

KNEE, OTHER, REPLACED, METAL = range(4)
CELL = 8
"""Metal is marked on a grid of cells of this many pixels."""
DOWN, ACROSS = (np.indices((SIDE, SIDE), np.float32) + 0.5) / SIDE
DOWN, ACROSS = DOWN - np.float32(JOINT_LINE), ACROSS - np.float32(0.5)


def sample(layers, x, y):
    """The layers at these shares of their width and height, with their edges drawn out."""
    grid = torch.from_numpy(np.stack([x, y], axis=-1).astype(np.float32))[None] * 2 - 1
    source = torch.from_numpy(np.ascontiguousarray(layers, np.float32))[None]
    return grid_sample(source, grid, padding_mode="border", align_corners=False)[0].numpy()


class Examples:
    """From crops of `SIDE` pixels with bone bright, and films as `load_films` gives them."""

    def __init__(self, crops, films, seed):
        self.crops, self.random = crops, np.random.default_rng(seed)
        self.films = [(pixels / np.float32(255), [*frames.values()]) for pixels, frames in films]
        self.between = self.random.uniform
        self.implants, self.joints = Implants(self.random), Joints(self.random)
        builds = self.random.normal(1, 0.04, 200)
        self.phantoms = [draw_crop(i % 5, "R", b, self.random, SIDE) for i, b in enumerate(builds)]
        self.fonts = [ImageFont.load_default(size) for size in (8, 10, 13, 17, 24)]

    def draw(self, kind):
        """A crop of `SIZE` pixels, and which of its cells hold metal."""
        pixels, cells = self._finished(self._other() if kind == OTHER else self._knee(), kind)
        is_cut_off = kind in (REPLACED, METAL) and cells.sum() < 3
        return self.draw(kind) if is_cut_off else (pixels, cells)

    def reframe(self, crop):
        """A knee as another hospital might show it."""
        return self._finished(crop / np.float32(255), KNEE)[0]

    def _finished(self, pixels, kind):
        metal = np.zeros_like(DOWN)
        if self.between() < 0.3:
            pixels = self._saturated(pixels, 35 if kind in (KNEE, OTHER) else 8)
        if kind in (REPLACED, METAL):
            pixels, metal = self._with_metal(pixels, kind)
        pixels, metal = self._reframed(np.stack([pixels, metal]))
        if self.between() < 0.25:
            pixels = self._labelled(pixels)
        if kind == OTHER and self.between() < 0.08:
            pixels = 1 - pixels
        grain = self.random.standard_normal((SIZE, SIZE), np.float32) / 1000
        cells = resize(metal, SIZE, SIZE).reshape(SIZE // CELL, CELL, -1, CELL).mean(axis=(1, 3))
        return window(resize(pixels, SIZE, SIZE) + grain), cells > 0.04

    def _knee(self):
        kinds = {self._crop: 62, self._film_knee: 24, self._phantom: 4, self._drawn_knee: 7}
        return self._one_of(kinds | {self._joined_knee: 3})

    def _other(self):
        kinds = {self._drawn_joint: 34, self._recombined: 26, self._elsewhere: 11, self._turned: 8}
        return self._one_of(kinds | {self._part: 6, self._melted: 6, self._clutter: 9})

    def _crop(self):
        return self._pick(self.crops) / np.float32(255)

    def _phantom(self):
        return window(self._pick(self.phantoms).astype(np.float32)) / np.float32(255)

    def _film_knee(self):
        return self._from_film(0, 0, self.between(0.95, 1.15), 0)

    def _real_knee(self):
        return self._one_of({self._crop: 6, self._film_knee: 4})

    def _drawn_knee(self):
        return self.joints.expose(self.joints.knee(), self._texture(), 0.007)

    def _joined_knee(self):
        """A seam alone must not give a recombined joint away."""
        return self._joined(self._real_knee(), self._real_knee(), self._pick([-0.15, 0.12]))

    def _drawn_joint(self):
        pixels = self.joints.expose(self.joints.other(), self._texture(), self.between(0.005, 0.02))
        angle = self.between(0, 2 * np.pi) if self.between() < 0.15 else self.random.normal(0, 0.1)
        return self._moved(pixels, 0, self.random.normal(0, 0.04), self.between(0.75, 1.1), angle)

    def _recombined(self):
        """Two real bones that make no knee, though they meet where a knee's do."""

        def upturned():
            return self._moved(self._real_knee(), 0, 0, 1, np.pi)

        def shafts():
            return self._from_film(self.between(-0.2, 0.2), self.between(0.4, 1.2), 0.8, 0)

        def pair():
            """Two narrow bones side by side, like a forearm's."""
            split, overlap = self.between(-0.12, 0.12), self.between(-0.03, 0.25)
            left, right = (
                self._moved(self._real_knee(), -x * 2.1, y, 1, self.random.normal(0, 0.2), 2.1)
                for x, y in zip((split - 0.2, split + 0.2), (0, overlap), strict=True)
            )
            return left + (right - left) * ((ACROSS - split) * 15 + 0.5).clip(0, 1)

        knee, drawn = self._real_knee, self._drawn_joint
        pairs = [(knee, upturned), (upturned, knee), (upturned, pair), (pair, knee), (shafts, pair)]
        pairs += [(knee, pair)] * 3 + [(knee, shafts), (drawn, pair), (pair, upturned)]
        above, below = self._pick(pairs)
        return self._joined(above(), below(), self.between(-0.06, 0.0))

    def _elsewhere(self):
        down = self._pick([-1, 1, 1]) * self.between(0.65, 2.5)
        angle = self._pick([0, 0, np.pi, self.between(0, 2 * np.pi)])
        return self._from_film(self.between(-0.4, 0.4), down, self.between(0.5, 1.2), angle)

    def _turned(self):
        angle = self._pick([np.pi, self.between(0.9, 2 * np.pi - 0.9)])
        return self._moved(self._real_knee(), 0, 0, 1, angle)

    def _part(self):
        """One condyle on its plateau looks like a finger's joint, or a knee from the side."""
        across, angle = self._pick([-1, 1]) * self.between(0.2, 0.3), self.random.normal(0, 0.3)
        return self._moved(self._real_knee(), across, 0, self.between(0.35, 0.5), angle)

    def _melted(self):
        phase, waves = self.between(0, 2 * np.pi, 2), self.between(8, 14, 2)
        x = ACROSS + self.between(0.04, 0.12) * np.sin(waves[0] * DOWN + phase[0])
        y = DOWN + self.between(0.1, 0.17) * np.sin(waves[1] * ACROSS + phase[1])
        return sample(self._real_knee()[None], x + 0.5, y + JOINT_LINE)[0]

    def _clutter(self):
        """Noise, and overlapping shapes of all sizes, which have the statistics of photographs."""
        noise = resize(
            self.random.random(self._pick([2, 4, 8, 30, SIDE]) * np.ones(2, int)), SIDE, SIDE
        )
        image = Image.new("L", (SIDE, SIDE))
        pen = ImageDraw.Draw(image)
        for _ in range(round(np.exp(self.between(0, 4.5)))):
            centre, radii = self.between(0, SIDE, 2), np.exp(self.between(1.5, 4.5, 2))
            shape = self._pick([pen.ellipse, pen.ellipse, pen.rectangle, pen.line])
            shape([*(centre - radii), *(centre + radii)], int(self.random.integers(256)))
        shapes = blur(np.asarray(image) / np.float32(255), self.between(0, 3))
        return shapes + min(self.between(0, 1.3), 1) * (noise - shapes)

    def _with_metal(self, pixels, kind):
        between = self.between
        if kind == METAL:
            metal = self.implants.hardware()
        else:
            metal, bearing = self.implants.prosthesis()
            if between() < 0.5:
                bearing = blur(bearing, between(0.5, 3))
                pixels = pixels + bearing * (between(0.3, 0.8) * blur(pixels, 10) - pixels)
        # Metal on a film is brighter than any bone. Metal painted on a crop need not be.
        level = between(0.9, 1)
        under = (pixels * metal).sum() / max(metal.sum(), 1)
        dimming = min(between(0.45, 1.3), 1, (level - 0.1) / max(under, 0.1))
        pixels = dimming * pixels ** (between(1, 1.6) if between() < 0.3 else 1)
        cover = blur(metal, between(0.3, 1.5)) if between() < 0.6 else metal
        opacity = min(between(0.65, 1.5), 1) if dimming < 0.85 else 1
        return pixels + opacity * cover * (level - pixels), metal

    def _saturated(self, pixels, percent):
        top = np.percentile(pixels[::4, ::4], 100 - self.between(0, percent))
        return (pixels / max(top, 0.1)).clip(0, 1)

    def _reframed(self, layers):
        """Turned, squashed, and cut to a strip whose edges are drawn out or black."""
        normal, between = self.random.normal, self.between
        scale = self._pick([0.3, 1, 1])
        angle, zoom = normal(0, 0.09 * scale), np.exp(normal(0.02, 0.11 * scale))
        stretch = np.exp(between(-0.55, 0.5)) if between() < 0.35 else 1
        x, y = ACROSS[0], DOWN[:, :1]
        if between() < 0.3:
            y = y.clip(between(-0.6, -0.2), between(0.17, 0.45))
        if between() < 0.15:
            x = x.clip(between(-0.55, -0.38), between(0.38, 0.55))
        is_inside = (x == ACROSS) & (y == DOWN)
        x, y = zoom * x + normal(0, 0.035 * scale), zoom * stretch * y + normal(0, 0.035 * scale)
        layers = sample(layers, 0.5 + x - angle * y, JOINT_LINE + y + angle * x)
        if between() < 0.2:
            layers = np.where(is_inside, layers, [[[self._pick([0, 0, 0, 1])]], [[0]]])
        return layers

    def _labelled(self, pixels):
        """Burnt-in text, side markers and rulers, which are no metal in the knee."""
        image = Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))
        pen, level = ImageDraw.Draw(image), self._pick([255, 255, 255, 200, 0])
        for _ in range(self.random.integers(1, 3)):
            edge = self._pick([self.between(-0.05, 0.04), self.between(0.88, 0.97)])
            x, y = SIDE * edge, SIDE * self.between(0, 0.95)
            style = self.random.integers(5)
            if style < 2:
                text = "".join(self.random.choice([*ascii_uppercase, *digits, " "], 12))
                y = SIDE * self._pick([self.between(0, 0.12), self.between(0.82, 0.95)])
                place, font = (SIDE * self.between(-0.2, 0.8), y), self._pick(self.fonts[:3])
                pen.text(place, text[: self.random.integers(2, 13)], level, font)
            elif style < 4:
                font, letter = self._pick(self.fonts[2:]), self._pick("LR")
                if style == 3:
                    pen.rectangle((x - 3, y, x + 0.7 * font.size, y + 1.2 * font.size), level)
                pen.text((x, y), letter, level if style == 2 else 255 - level, font)
            else:
                for y in range(0, SIDE, self.random.integers(6, 16)):
                    pen.ellipse((x, y, x + 3, y + 2), level)
        return np.asarray(image, np.float32) / 255

    def _from_film(self, across, down, zoom, angle):
        pixels, frames = self._pick(self.films)
        frame = self._pick(frames)
        x, y = self._places(across, down, zoom, angle)
        x, y = frame.x1 + frame.width * x, frame.y1 + frame.height * y
        part = sample(pixels[None], x / pixels.shape[1], y / pixels.shape[0])[0]
        low, high = np.percentile(part[::4, ::4], [1, 99])
        return ((part - low) / max(high - low, 0.02)).clip(0, 1)[:, :: self._pick([-1, 1])]

    def _moved(self, pixels, *place):
        return sample(pixels[None], *self._places(*place))[0]

    def _places(self, across, down, zoom, angle, squeeze=1):
        cos, sin = float(zoom * np.cos(angle)), float(zoom * np.sin(angle))
        x, y = squeeze * (cos * ACROSS - sin * DOWN), sin * ACROSS + cos * DOWN
        return x + float(0.5 + across), y + float(JOINT_LINE + down)

    def _joined(self, above, below, height):
        seam = height + self.between(0, 0.03) * np.sin(8 * ACROSS[0] + self.between(0, 7))
        share = ((DOWN - seam) / self.between(0.04, 0.14) + 0.5).clip(0, 1)
        return above + share * (below - above)

    def _texture(self):
        bone = self._moved(self._crop(), 0, -0.3, 0.5, self.between(0, 2 * np.pi))
        detail = bone - blur(bone, self.between(3, 12))
        return (detail / (detail.std() + 0.002)).clip(-3, 3)

    def _one_of(self, shares):
        weights = np.array([*shares.values()])
        return [*shares][self.random.choice(len(shares), p=weights / weights.sum())]()

    def _pick(self, choices):
        return choices[self.random.integers(len(choices))]
