"""Sorting a study. Every image of it ends in a stack, or is rejected with a reason."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..case import Content
from ..errors import Refusal
from ..imaging.dicom import text
from ..imaging.pixels import digest
from .files import list_study
from .frames import ACQUISITIONS, Frame, FrameReader, read_pixels
from .geometry import MIN_SLICES
from .header import Header
from .stack import Stack, normal_of, series_name

SAME_PLACE, KNEES_APART = 0.05, 100
"""In millimetres. The middles of two knees that touch are further apart than the second."""
MAX_IMAGES, MAX_KINDS = 20_000, 500
_NO_GEOMETRY = "its position or orientation is missing"


@dataclass(frozen=True)
class Rejected:
    what: str
    """The series, or `files` for those that cannot be placed in one."""
    images: int
    reason: str
    matters: bool = False
    """Whether the answer might have been another with it. A localiser does not matter."""
    code: str = ""
    """Where its header says that it is no picture of a knee."""

    def __str__(self) -> str:
        return f"{self.what} ({self.images}): {self.reason}"


@dataclass(frozen=True)
class Study:
    stacks: list[Stack]
    rejected: list[Rejected]


def sort_study(content: Content) -> Study:
    frames, reader, parts = [], FrameReader(), list[Stack | Rejected]()
    for file in list_study(content):
        try:
            frames += (in_file := reader.read(file))
            parts += [] if in_file else [Rejected("files", 1, "not DICOM")]
        except Refusal as refusal:
            parts.append(Rejected("files", 1, refusal.cause, True))
        if len(frames) > MAX_IMAGES:
            raise Refusal(f"the study holds over {MAX_IMAGES:,} images; leave out some series")
    parts += [part for group in _groups(frames) for part in _sort_group(group)]
    stacks, counts = [part for part in parts if isinstance(part, Stack)], Counter[Rejected]()
    for part in parts:
        if isinstance(part, Rejected):
            counts[replace(part, images=0)] += part.images
    rejected = [replace(part, images=count) for part, count in counts.items()]
    for fact, what in {"person": "people", "day": "days"}.items():
        if len({getattr(f.header, fact) for stack in stacks for f in stack.frames} - {""}) > 1:
            raise Refusal(f"the slices are of several {what}; give each exam its own folder")
    return Study(_with_sides(stacks), rejected)


def _split(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _groups(frames: list[Frame]) -> list[list[Frame]]:
    """The images of each series, echo, image type, side and geometry."""
    # Some anonymisers give each file a series UID of its own, which then says nothing.
    places = defaultdict(set)
    for frame in frames:
        places[frame.series_uid].add(str(frame.position))
    kinds: list[Header] = []
    kind_of: dict[Header, Header] = {}
    for header in dict.fromkeys(frame.header for frame in frames):
        kind_of[header] = next((kind for kind in kinds if _are_alike(kind, header)), header)
        if kind_of[header] is header:
            kinds.append(header)
        if len(kinds) > MAX_KINDS:
            raise Refusal(f"the study holds over {MAX_KINDS} kinds of image; leave out some series")

    def key(frame: Frame) -> Hashable:
        uid = frame.series_uid if len(places[frame.series_uid]) > 1 else b""
        return uid, kind_of[frame.header], frame.position is None

    groups = _split(frames, key)
    return sorted(groups, key=lambda group: (group[0].header.series or 0, group[0].header.echo))


def _are_alike(one: Header, other: Header) -> bool:
    same = ("series", "name", "sequence", "side", "shape", "unwanted")
    return (
        all(getattr(one, fact) == getattr(other, fact) for fact in same)
        and one.echo[1] == other.echo[1]
        and abs(one.echo[0] - other.echo[0]) < 0.5
        and np.abs(one.cosines - other.cosines).max() < 0.01
        and np.allclose(one.spacing, other.spacing, rtol=0.01)
    )


def _sort_group(frames: list[Frame]) -> Iterator[Stack | Rejected]:
    header = frames[0].header
    if header.unwanted:
        yield Rejected(series_name(header), len(frames), header.unwanted, code=header.unwanted.code)
    elif frames[0].position is None or not header.cosines.any():
        # A screenshot has no geometry either, and is no loss.
        is_acquired = not header.sequence.is_derived or len(frames) >= MIN_SLICES
        yield _rejected(frames, _NO_GEOMETRY, is_acquired)
    elif not np.allclose(header.cosines @ header.cosines.T, np.eye(2), atol=0.02):
        yield _rejected(frames, "its orientation contradicts itself", True)
    else:
        try:
            yield from _unstack(frames)
        except Refusal as refusal:
            yield _rejected(frames, refusal.cause, True)


def _rejected(frames: list[Frame], reason: str, matters: bool = False) -> Rejected:
    return Rejected(series_name(frames[0].header), len(frames), reason, matters)


def _by_place(frames: list[Frame]) -> list[list[Frame]]:
    """The images at each position, along the normal."""
    heights = np.array([frame.position for frame in frames]) @ normal_of(frames[0].header)
    order = heights.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1
    return [[frames[index] for index in place] for place in np.split(order, starts)]


def _unstack(frames: list[Frame]) -> list[Stack | Rejected]:
    """Of images that differ in nothing that their headers describe."""
    parts: list[Stack | Rejected] = []
    if shared := [frame for place in _by_place(frames) if len(place) > 1 for frame in place]:
        content = dict(zip(shared, map(digest, read_pixels(shared)), strict=True))
        twins = [same for place in _by_place(shared) for same in _split(place, content.get)]
        if copies := [copy for same in twins for copy in same[1:]]:
            parts.append(_rejected(copies, "copies of other images"))
            dropped = set(copies)
            frames = [frame for frame in frames if frame not in dropped]
    for scan in _scans(frames):
        places = _by_place(scan)
        repeats = [frame for place in places for frame in place[1:]]
        if 2 * len(repeats) >= len(places):
            reason = "several images share each position, and nothing tells them apart"
            parts.append(_rejected(scan, reason, True))
            continue
        if repeats:
            parts.append(_rejected(repeats, "other images at the same positions", True))
        parts += map(_as_stack, _slabs([place[0] for place in places]))
    return parts


def _scans(frames: list[Frame]) -> list[list[Frame]]:
    """Where images share positions: the two knees, or the repeats that a tag tells apart."""
    if len(_by_place(frames)) == len(frames):
        return [frames]
    across = np.array([frame.position for frame in frames]) @ frames[0].header.cosines[0]
    is_beyond = dict(zip(frames, across > across.min() + KNEES_APART, strict=True))
    splits = [_split(frames, is_beyond.get)]
    splits += [_split(frames, {f: text(f.tags, tag) for f in frames}.get) for tag in ACQUISITIONS]
    for parts in splits:
        if all(len(_by_place(part)) == len(part) >= MIN_SLICES for part in parts):
            return parts
    return [frames]


def _slabs(frames: list[Frame]) -> list[list[Frame]]:
    """A sagittal series of both knees has a slab for each."""
    lefts = np.array([frame.position for frame in frames])[:, 0]
    gaps = [abs(after - before) for before, after in pairwise(lefts)]
    if len(frames) >= 2 * MIN_SLICES and max(gaps) > 1.5 * np.median(gaps):
        cut = int(np.argmax(gaps)) + 1
        is_apart = abs(lefts[:cut].mean() - lefts[cut:].mean()) > KNEES_APART
        if (
            is_apart
            and MIN_SLICES <= cut <= len(frames) - MIN_SLICES
            and np.ptp(lefts) > 1.8 * KNEES_APART
        ):
            return [frames[:cut], frames[cut:]]
    return [frames]


def _as_stack(frames: list[Frame]) -> Stack | Rejected:
    if len(frames) >= MIN_SLICES:
        return Stack(frames, frames[0].header.side)
    # A reformat comes with a derived picture of where its slices lie.
    is_acquired = not frames[0].header.sequence.is_derived
    return _rejected(frames, f"under {MIN_SLICES} slices in one plane", is_acquired)


def _with_sides(stacks: list[Stack]) -> list[Stack]:
    """Stacks that lie far apart are of two knees, even where no header says so."""
    lefts = {stack: centre[0] for stack in stacks if (centre := stack.centre) is not None}
    if not lefts or np.ptp([*lefts.values()]) < KNEES_APART:
        return stacks
    middle, placed = (max(lefts.values()) + min(lefts.values())) / 2, []
    for stack in stacks:
        side = stack.side if stack not in lefts else "L" if lefts[stack] > middle else "R"
        if stack.side not in ("", side):
            remark = "its stated side contradicts its place among the other series"
            placed.append(replace(stack, remarks=(remark,)))
        else:
            placed.append(replace(stack, side=side))
    return placed
