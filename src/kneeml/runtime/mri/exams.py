"""From a case's files to an exam for each knee in them: its named views, and what was not used."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..case import Case
from ..errors import Irrelevant, Refusal
from ..imaging.volume import Volume, read_nifti, read_npy
from . import choice
from .files import is_study
from .geometry import plane_of
from .sorting import Rejected, Study, sort_study
from .stack import Stack, series_name

STUDY = "study"
KNEES = {"R": "right", "L": "left"}
Trained = Mapping[str, Sequence[str]]
"""By view, the kinds of sequence that a model learnt from."""


@dataclass(frozen=True)
class View:
    volume: Volume
    """As radiologists display it."""
    used: str
    """What it came from, in words."""
    sequence: str = ""
    study_uid: str = ""


@dataclass(frozen=True)
class Exam:
    side: str
    sources: dict[str, Volume | list[Stack]]
    """For each view that it has: a file's volume, or the stacks that fit, best first."""
    unused: list[Rejected]
    trained: Trained

    def view(self, name: str) -> View:
        with naming(name):
            if isinstance(source := self.sources[name], Volume):
                volume = _displayed(source, name)
                return View(volume, f"{volume.format}, {len(volume.voxels)} slices")
            stack, volume = source[0], _displayed(source[0].volume(), name)
        doubts = (*choice.doubts(source, name, self.trained.get(name, ())), *volume.doubts)
        kind = stack.header.sequence.kind
        return View(replace(volume, doubts=doubts), stack.describe(), kind, stack.study_uid())


@contextmanager
def naming(view: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise type(refusal)(f"{view}: {refusal}") from None


def study_in(case: Case, name: str) -> Study:
    """It is refused if it holds no stack at all."""
    study = case.once(f"study {name}", lambda: sort_study(case.content(name)))
    if not study.stacks:
        for rejected in study.rejected:
            if rejected.code == Irrelevant.code:
                raise Irrelevant(rejected.reason)
        reasons = dict.fromkeys(rejected.reason for rejected in study.rejected)
        listed = f" ({'; '.join([*reasons][:4])})" if reasons else ""
        raise Refusal(f"no series of MR slices can be used{listed}")
    return study


def read_exams(case: Case, names: Sequence[str], trained: Trained | None = None) -> list[Exam]:
    """A right knee comes first. A view's own file wins over the study."""
    trained, studies = trained or {}, {}
    if STUDY in case.files:
        studies[STUDY] = study_in(case, STUDY)
    sources: dict[str, Volume | list[Stack]] = {}
    for name in names:
        with naming(name):
            if name not in case.files:
                stacks = studies[STUDY].stacks if STUDY in studies else []
                sources[name] = choice.candidates(stacks, name, trained.get(name, ()))
            elif is_study(case.content(name)):
                studies[name] = study_in(case, name)
                sources[name] = _named_stacks(studies[name].stacks, name, trained.get(name, ()))
            else:
                data = case.files[name]
                sources[name] = (read_npy if data.startswith(b"\x93NUMPY") else read_nifti)(data)
    stated = {s.side for source in sources.values() if isinstance(source, list) for s in source}
    sides = [side for side in KNEES if side in stated] or [""]
    if len(sides) > 1 and any(isinstance(source, Volume) for source in sources.values()):
        raise Refusal("the DICOM views are of two knees, and the other files state no side")
    exams = [_exam(side, len(sides) > 1, sources, [*studies.values()], trained) for side in sides]
    if not exams[0].sources:
        lost = "".join(f"; {rejected}" for rejected in exams[0].unused[:4])
        raise Refusal(f"the exam has none of these views: {', '.join(names)}{lost}")
    return exams


def _named_stacks(stacks: list[Stack], name: str, trained: Sequence[str]) -> list[Stack]:
    """The user has named these as this view, so one of them is taken whatever it is."""
    in_plane = choice.candidates(stacks, plane_of(name) or "", trained)
    return choice.candidates(stacks, name, trained) or in_plane or stacks


def _exam(
    side: str,
    is_one_of_two: bool,
    sources: Mapping[str, Volume | list[Stack]],
    studies: list[Study],
    trained: Trained,
) -> Exam:
    sides = {side} if is_one_of_two else {side, ""}
    of_side: dict[str, Volume | list[Stack]] = {}
    for name, source in sources.items():
        if isinstance(source, Volume):
            of_side[name] = source
        elif fitting := [stack for stack in source if stack.side in sides]:
            of_side[name] = fitting
    ranked = [source for source in of_side.values() if isinstance(source, list)]
    unused = [rejected for study in studies for rejected in study.rejected]
    for stack in (stack for study in studies for stack in study.stacks):
        if any(stack is fitting[0] for fitting in ranked):
            continue
        is_unplaced = is_one_of_two and not stack.side
        reasons = {
            "it states no side, in a study of both knees": is_unplaced,
            "the other knee": stack.side not in sides,
            "another stack fits better": any(stack in fitting for fitting in ranked),
            stack.header.sequence.product or "the model has no such view": True,
        }
        reason = next(text for text, holds in reasons.items() if holds)
        unused.append(Rejected(series_name(stack.header), len(stack.frames), reason, is_unplaced))
    return Exam(side, of_side, unused, trained)


def _displayed(volume: Volume, name: str) -> Volume:
    plane = plane_of(name) or volume.plane or "sagittal"
    if volume.plane not in (None, plane):
        raise Refusal(f"its slices are {volume.plane}; give it as that view")
    return volume.displayed(plane)
