"""Drawn implants and joints, for training the screening network.

Places are shares of a crop, measured from the middle of its joint line, with y downwards.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from kneeml.runtime.xray.geometry import JOINT_LINE

SIDE = 160


def blur(pixels, radius):
    """Of values from 0 to 1."""
    image = Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))
    return np.asarray(image.filter(ImageFilter.GaussianBlur(radius)), np.float32) / 255


def rounded(points, times=2):
    """A polygon with its corners cut."""
    points = np.asarray(points, float)
    for _ in range(times):
        step = (np.roll(points, -1, axis=0) - points) / 4
        points = np.stack([points + step, points + 3 * step], axis=1).reshape(-1, 2)
    return points


def oval(x, y, across, down):
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.c_[x + across * np.cos(angles), y + down * np.sin(angles)]


def block(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def symmetric(half):
    return np.array([*half, *[(-x, y) for x, y in half[::-1]]])


def placed(points, x=0.0, y=0.0, angle=0.0):
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(points) @ [[cos, sin], [-sin, cos]] + [x, y]


def fill(shapes, holes=()):
    """The share of each pixel that the polygons cover."""
    image = Image.new("L", (2 * SIDE, 2 * SIDE))
    pen = ImageDraw.Draw(image)
    for polygons, level in ((shapes, 255), (holes, 0)):
        for points in polygons:
            pen.polygon((placed(points, 0.5, JOINT_LINE) * 2 * SIDE).ravel().tolist(), level)
    return np.asarray(image.reduce(2), np.float32) / 255


class Implants:
    """Each kind gives the share of each pixel that metal covers."""

    def __init__(self, random):
        self.random, self.between = random, random.uniform

    def prosthesis(self):
        """The metal, and the plastic bearing, through which no bone shows."""
        between = self.between
        gap = between(0.01, 0.11)
        above = between(-0.06, 0.02) - gap / 2
        kind = self.random.choice(["total", "partial", "trochlea"], p=[0.58, 0.38, 0.04])
        middle, holes = between(-0.03, 0.03), []
        if kind == "total":
            width = between(0.25, 0.42)
            femoral, holes = self._femoral(width)
            tibial = self._tray(width * between(0.9, 1.1)) + self._stem(width)
        elif kind == "partial":
            middle, width = self.random.choice([-1, 1]) * between(0.15, 0.28), between(0.07, 0.16)
            femoral, tibial = self._runner(width), self._tray(width * between(1, 1.4))
            if between() < 0.6:
                tibial += [placed(block(0, 0, 0.02, between(0.05, 0.12)), between(-width, width))]
        else:
            width, height = between(0.13, 0.2), between(0.25, 0.4)
            shield = [(0.03, -0.03), (width, -height / 2), (width, -height)]
            femoral, tibial = [rounded(symmetric(shield))], []
        # Some tibial parts are all plastic.
        tibial = [] if between() < 0.08 else tibial
        tilt = self.random.normal(0, 0.05)
        femoral, holes = ([placed(s, middle, above, tilt) for s in p] for p in (femoral, holes))
        tibial = [placed(s, middle, above + gap, tilt) for s in tibial]
        bearing = [placed(block(-width, -0.03, width, gap), middle, above, tilt)] if tibial else []
        return np.maximum(fill(femoral, holes), fill(tibial)), fill(bearing)

    def hardware(self):
        kinds = [self._screws, self._screws, self._screws, self._plate, self._plate, self._staples]
        kinds += [self._staples, self._nail, self._wires, self._anchors]
        chosen = self.random.choice(len(kinds), self.random.choice([1, 1, 1, 2]))
        return fill([shape for kind in chosen for shape in kinds[kind]()])

    def _femoral(self, width):
        between = self.between
        height, style = between(0.1, 0.34), self.random.integers(7)
        notch = between(0.03, 0.1), between(0.03, 0.16)
        holes = [oval(0, 0, *notch) if between() < 0.6 else block(*np.negative(notch), notch[0], 0)]
        if style < 4:
            flange, top = width * between(0.35, 0.85), max(between(0.25, 0.55), height)
            half = [(0.03, -0.02), (0.12, 0), (width - 0.04, 0.005), (width, -0.05)]
            half += [(width * between(0.9, 1), -height), (flange, -height - 0.03), (flange, -top)]
            outline = symmetric(half) + self.random.normal(0, 0.006, (14, 2))
            outline[6:8] += self.random.normal(0, 0.03, (2, 2))
            shapes = [rounded(outline, self.random.integers(4))]
        elif style == 4:
            lobe = width * between(0.4, 0.55)
            shapes = [oval(s * (width - lobe), -height / 2, lobe, height / 2) for s in (-1, 1)]
            shapes += [block(-0.7 * width, -height * between(0.8, 1.4), 0.7 * width, -height / 2)]
        elif style == 5:
            shapes = [rounded(block(-width, -height, width, 0), self.random.integers(2))]
        else:
            dome = oval(0, -height / 2, width, height / 2)
            if between() < 0.6:
                dome = oval(0, 0, width, height).clip(max=(1, 0))
                dome = dome if between() < 0.5 else [0, -height] - dome
            shapes = [dome]
        if between() < 0.15:
            shapes += [block(-0.05, -between(0.35, 0.8), 0.05, -0.1)]
        return shapes, holes if between() < 0.6 else []

    def _runner(self, width):
        height = self.between(0.08, 0.34)
        box = block(-width, -height, width, 0)
        forms = [oval(0, -height / 2, width, height / 2), box, rounded(box, 1), rounded(box)]
        return [placed(forms[self.random.integers(4)], angle=self.random.normal(0, 0.1))]

    def _tray(self, width):
        return [block(-width, 0, width, self.between(0.02, 0.085))]

    def _stem(self, width):
        between, shapes = self.between, []
        if between() < 0.85:
            half, length = between(0.025, 0.09), between(0.14, 0.45)
            shapes += [symmetric([(half, 0.01), (half * between(0.4, 1), length)])]
        if between() < 0.45:
            shapes += [symmetric([(width * between(0.4, 0.8), 0.01), (0.04, between(0.12, 0.28))])]
        if between() < 0.2:
            shapes += [placed(block(-0.02, 0, 0.02, 0.12), s * width * 0.6) for s in (-1, 1)]
        return shapes

    def _in_bone(self):
        y = self.between(0.07, 0.34) if self.between() < 0.55 else self.between(-0.48, -0.1)
        return self.between(-0.25, 0.25), y

    def _screw(self, x, y, angle, length):
        """Its middle lies at (x, y)."""
        radius = self.between(0.007, 0.028 if length > 0.3 else 0.04)
        along = np.arange(-length / 2, length / 2, self.between(0.008, 0.016))
        thread = self.random.choice([0, 0.4]) * (along > self.between(-length, length / 3))
        edge = radius * (1 - thread * (np.arange(len(along)) % 2))
        shapes = [np.r_[np.c_[along, edge], np.c_[along, -edge][::-1]]]
        if self.between() < 0.65:
            shapes += [oval(-length / 2, 0, 0.018, radius + self.between(0.005, 0.025))]
        return [placed(shape, x, y, angle) for shape in shapes]

    def _screws(self):
        (x, y), angle, shapes = self._in_bone(), self.between(0, 2 * np.pi), []
        is_level = self.between() < 0.5
        for number in range(self.random.choice([1, 1, 2, 3])):
            turn = self.random.normal(0 if is_level else angle, 0.15)
            length = self.between(0.2, 0.65) if is_level else self.between(0.13, 0.32)
            down = y + number * np.sign(y) * self.between(0.05, 0.12)
            shapes += self._screw(x / 2 if is_level else x, down, turn, length)
        return shapes

    def _plate(self):
        between = self.between
        side, end = self.random.choice([-1, 1]), self.random.choice([-1, 1, 1])
        x, y, width = between(0.1, 0.4), between(0.06, 0.2), between(0.03, 0.11)
        far, slope = y + between(0.25, 0.6), between(0, 0.4) * (between() < 0.7)
        foot = x - slope * (far - y)
        shapes = [np.array([(x, y), (x - width, y), (foot - width, far), (foot, far)])]
        for down in np.linspace(y + 0.03, far - 0.03, self.random.integers(5)):
            length, turn = between(0.2, 0.55), self.random.normal(np.pi, 0.1)
            shapes += self._screw(x - slope * (down - y) - length / 2, down, turn, length)
        return [shape * [side, end] for shape in shapes]

    def _staples(self):
        between, shapes = self.between, []
        (x, y), angle = self._in_bone(), self.random.normal(self.random.integers(4), 0.2)
        span, legs, wire = between(0.03, 0.08), between(0.07, 0.2), between(0.01, 0.026)
        bars = [block(0, -span, wire, span), block(0, -span, legs, wire - span)]
        bars += [block(0, span - wire, legs, span)]
        for _ in range(self.random.integers(1, 4)):
            shapes += [
                placed(placed(bar, -legs / 2), 1.2 * x, y, angle * np.pi / 2) for bar in bars
            ]
            x, y = x + between(-0.08, 0.08), y + np.sign(y) * between(0.03, 0.14)
        return shapes

    def _nail(self):
        end, start = self.random.choice([-1, 1]), self.between(0.06, 0.22)
        radius, x = self.between(0.03, 0.06), self.between(-0.06, 0.06)
        shapes = [block(x - radius, start, x + radius, 0.8)]
        for _ in range(self.random.integers(3)):
            down, turn = start + self.between(0.04, 0.2), self.random.normal(0, 0.2)
            shapes += self._screw(x, down, turn, self.between(0.3, 0.6))
        return [shape * [1, end] for shape in shapes]

    def _wires(self):
        """Two pins and a loop, as in a mended kneecap."""
        x, y, wire = self.between(-0.1, 0.1), self.between(-0.38, -0.2), self.between(0.005, 0.009)
        pin = block(-wire, -0.17, wire, 0.17)
        shapes = [placed(pin, x + s, y, self.random.normal(0, 0.1)) for s in (-0.06, 0.06)]
        loop = rounded(oval(x, y, 0.12, 0.15)[::2] + self.random.normal(0, 0.03, (8, 2)))
        return [*shapes, np.r_[loop, loop[:1], loop[:1] + 1.5 * wire, loop[::-1] + 1.5 * wire]]

    def _anchors(self):
        """Buttons and short screws, as after a ligament repair."""
        body = block(0, 0, self.between(0.08, 0.16), self.between(0.02, 0.05))
        return [placed(body, *self._in_bone(), self.between(0, 2 * np.pi)) for _ in range(2)]


class Joints:
    """Each kind gives layers of bones. Bones in different layers add up where they overlap."""

    def __init__(self, random):
        self.random, self.between = random, random.uniform

    def expose(self, layers, texture, wobble):
        """Brightness from 0 to 1. `texture` is the detail of real bone, at a deviation of 1."""
        between = self.between
        density, union = np.zeros((2, SIDE, SIDE), np.float32)
        rim, depth = between(0.1, 1.1), between(1, 4)
        for bones in layers:
            cover = fill([rounded(b + self.random.normal(0, wobble, np.shape(b))) for b in bones])
            cortex = rim * (1 - blur(cover, depth))
            bone = cover * (0.6 + cortex + between(0, 0.8) * blur(cover, 9))
            density += bone * between(0.8, 1.1) * (1 - between(0.3, 0.85) * union)
            union = np.maximum(union, cover)
        flesh = blur(2.5 * blur(union, between(8, 25)), 5) * between(0.3, 2)
        slope = np.linspace(1, between(0.7, 1.4), SIDE, dtype=np.float32)[:, None]
        total = slope * (density + flesh) * (1 + between(0.02, 0.09) * texture)
        return blur((total / total.max()).clip(0) ** between(0.6, 1.2), between(0.3, 1.2))

    def knee(self):
        """It is drawn like the others, so that the manner of drawing tells nothing."""
        gap = self.between(0.015, 0.06)
        femur = [(0.02, -0.06), (0.13, 0), (0.3, 0.01), (0.39, -0.03), (0.38, -0.15), (0.4, -0.27)]
        femur += [(0.27, -0.42), (0.19, -0.65), (0.16, -1.2)]
        tibia = [(0.01, -0.02), (0.05, -0.06), (0.11, 0.015), (0.28, 0.025), (0.4, 0.0)]
        tibia += [(0.39, 0.12), (0.27, 0.26), (0.17, 0.48), (0.14, 1)]
        fibula = [
            (-0.36, 0.17),
            (-0.47, 0.27),
            (-0.39, 0.45),
            (-0.38, 1),
            (-0.29, 1),
            (-0.27, 0.27),
        ]
        patella = oval(self.between(-0.08, 0.05), self.between(-0.4, -0.28), 0.2, 0.2)
        bones = [placed(symmetric(femur), y=-gap), symmetric(tibia)]
        return [bones, [fibula, patella][: self.random.integers(1, 3)]]

    def other(self):
        kinds = [self._elbow] * 4 + [self._ankle, self._ankle, self._wrist, self._wrist]
        kinds += [self._ball, self._ball, self._digits, self._spine, self._lateral_knee]
        return kinds[self.random.integers(len(kinds))]()

    def _long_bone(self, x, y, head, shaft, angle=0.0, dome=0.0):
        """It runs down from (x, y) before it is turned. Its end bulges by `dome`."""
        neck = self.between(0.12, 0.3)
        half = [(head / 2, -dome), (head, 0), (head, 0.07), (shaft, neck), (shaft, 0.6), (shaft, 2)]
        return placed(symmetric(half), x, y, angle)

    def _elbow(self):
        between = self.between
        flare, reach, lean = between(0.38, 0.5), between(-0.33, -0.15), between(-0.05, 0.3)
        humerus = [(-0.14, -1.3), (-0.16, -0.65), (-0.28, -0.4), (-0.39, -0.22), (-0.33, -0.08)]
        humerus += [(-0.2, 0.0), (-0.05, -0.06), (0.02, -0.02), (0.12, -0.07), (0.28, 0.05)]
        humerus += [(0.3, -0.12), (flare, -0.16), (flare, -0.3), (0.24, -0.42), (0.15, -0.65)]
        humerus += [(0.13, -1.3)]
        ulna = [(0.0, reach), (0.22, reach), (0.25, -0.05), (0.31, 0.08), (0.2, 0.25), (0.14, 0.55)]
        ulna += [(0.1, 1.2), (-0.08, 1.2), (-0.05, 0.5), (-0.09, 0.1), (-0.03, -0.05)]
        head = between(0.12, 0.16)
        radius = self._long_bone(
            between(-0.23, -0.12), between(0.01, 0.06), head, 0.085, lean - 0.2
        )
        coronoid = [(-0.04, 0.02), (0.12, -0.02), (0.31, 0.08), (0.2, 0.22), (0, 0.22)]
        pillars = [[(s * 0.1, -0.6), (s * 0.33, -0.2), (s * 0.16, -0.15)] for s in (-1, 1)]
        ulna = placed(ulna, angle=lean / 2)
        return [[humerus, radius], [ulna], [coronoid, *pillars]][: self.random.integers(2, 4)]

    def _ankle(self):
        gap, tip = self.between(0.01, 0.05), self.between(0.08, 0.22)
        tibia = [
            (-0.13, -1.3),
            (-0.15, -0.5),
            (-0.27, -0.12),
            (-0.25, 0),
            (0, -0.01),
            (0.21, -0.03),
        ]
        tibia += [(0.25, tip), (0.38, tip - 0.03), (0.38, -0.1), (0.2, -0.45), (0.16, -1.3)]
        fibula = [(-0.32, -1.3), (-0.33, -0.3), (-0.45, 0.1), (-0.35, 0.32), (-0.25, 0.15)]
        fibula += [(-0.19, -0.1), (-0.21, -0.4), (-0.2, -1.3)]
        talus = symmetric([(0.03, 0.015), (0.21, -0.02), (0.22, 0.1), (0.27, 0.3), (0.15, 0.42)])
        foot = [oval(self.between(-0.2, 0.2), 0.5, 0.25, 0.22) for _ in range(2)]
        return [[tibia, placed(talus, -0.01, gap)], [fibula, foot[0]], foot[1:]]

    def _wrist(self):
        between = self.between
        bones = [self._long_bone(0.13, 0.02, 0.26, 0.13, between(-0.1, 0.1), -0.03)]
        bones += [self._long_bone(-0.27, between(0.02, 0.1), 0.12, 0.07)]
        small = [
            oval(x, y + 0.2 * x * np.sign(-x), *between(0.06, 0.12, 2))[::2]
            for y in (-0.08, -0.26)
            for x in (-0.26, -0.09, 0.09, 0.26)
        ]
        rays = [
            self._long_bone(x, -0.4, 0.08, 0.045, np.pi + x / 2) for x in (-0.27, -0.1, 0.08, 0.26)
        ]
        layers, end = [bones + small[::2], small[1::2] + rays], self.random.choice([-1, 1, 1])
        return [[bone * [1, end] for bone in layer] for layer in layers]

    def _ball(self):
        """A hip or a shoulder."""
        between = self.between
        radius, angle = between(0.17, 0.33), between(0, 1)
        ball = [oval(0, -0.05, radius, radius), self._long_bone(0, 0, radius, 0.6 * radius, angle)]
        arc = np.linspace(-between(1.3, 2.6), between(0.2, 1), 6)
        ring = np.c_[np.cos(arc), np.sin(arc)]
        socket = np.r_[ring * radius * between(0.7, 1.2), ring[::-1] * between(0.4, 0.9, (6, 1))]
        ribs = [
            placed(block(0, 0, 0.8, 0.08), between(0.1, 0.3), y, between(-0.7, 0.3))
            for y in between(-0.5, 0.4, self.random.integers(1, 5))
        ]
        return [ball, [placed(socket, y=-0.05)], ribs]

    def _digits(self):
        """Side by side, each with a round head in a shallow cup."""
        count, bones = self.random.integers(1, 5), []
        head = self.between(0.28, 0.4) / count
        for x in (np.arange(count) - (count - 1) / 2) / count:
            y, angle = self.random.normal(0, 0.05 * (count - 1)), self.random.normal(0, 0.1)
            bones += [self._long_bone(x, y + 0.02, head, head / 2, angle, 0.45 * head)]
            bones += [self._long_bone(x, y - 0.02, head, head / 2, angle + np.pi, -0.4 * head)]
        end = self.random.choice([-1, 1]) if count > 1 else 1
        return [[bone * [1, end] for bone in bones]]

    def _spine(self):
        half, step = self.between(0.15, 0.38), self.between(0.22, 0.5)
        body = symmetric([(half, 0.02), (0.8 * half, 0.4 * step), (half, 0.85 * step)])
        levels = step * np.arange(-3, 3)
        arches = [oval(x, y, 0.06, 0.3 * step) for y in levels for x in (-half, 0, half)]
        return [[placed(np.repeat(body, 2, axis=0), y=y) for y in levels], arches]

    def _lateral_knee(self):
        bend = self.between(0.1, 0.9)
        condyle = oval(0.05, -0.24, 0.33, 0.24)
        femur = [condyle, self._long_bone(-0.05, -0.25, 0.24, 0.15, np.pi + bend)]
        behind = [placed(condyle, *self.random.normal(0, 0.03, 2))]
        behind += [oval(-0.42, -0.35, 0.09, 0.19), self._long_bone(0.27, 0.2, 0.09, 0.05)]
        return [[*femur, self._long_bone(0.03, 0.02, 0.3, 0.15, -bend / 4, 0.02)], behind]
