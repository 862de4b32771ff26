"""What a review keeps: the cases, a model's answers to them, and readers' decisions."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from kneeml.core.geometry import Geometry, Point
from kneeml.core.joint_space import JointSpace
from kneeml.core.reading import Kind
from kneeml.data.readers.xray.folders import grade_of
from kneeml.data.rows import CaseReader
from kneeml.runtime.answer import Answer, Finding
from kneeml.runtime.case import Case
from kneeml.runtime.folders import visible_files
from kneeml.runtime.hashing import digest
from kneeml.runtime.imaging.dicom import is_dicom_file
from kneeml.runtime.imaging.turn import Turn
from kneeml.runtime.settings import TaskName
from kneeml.runtime.xray.geometry import Box

Edges = tuple[int, ...]
"""A box in the pixels of the image as it is stored, or nothing."""
ADDED = "added"
"""In place of a side, for a second knee that the reader has found."""
OTHER_SIDE = {"L": "R", "R": "L"}


@dataclass(frozen=True)
class Item:
    """A film or an exam in the worklist."""

    task: TaskName
    name: str
    files: dict[str, str]
    """By input, each one's absolute path."""
    origin: Literal["opened", "uploaded", "received"] = "opened"
    options: dict[str, str] = field(default_factory=dict)
    dataset: str = ""
    person: str = ""
    """As its data set names them."""
    split: str = ""

    def title(self) -> str:
        """Its name on the page. A folder such as KL-2 would give another reader's grade away."""
        *folders, last = self.name.split("/")
        return "/".join([*("…" if grade_of(folder) else folder for folder in folders), last])

    def listed_title(self) -> str:
        return f"{self.title()} {self.options.get('side', '')}".strip()

    def key(self) -> str:
        return json.dumps([self.files, self.options, self.dataset], sort_keys=True)

    def read(self) -> Case:
        row = {f"file_{name}": path for name, path in self.files.items()}
        return CaseReader().read(row | self.options)

    def stamp(self) -> str:
        """It changes when a file does, and saves reading them."""
        try:
            states = [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, self.each_file())]
        except OSError:
            return ""
        return hashlib.sha256(ascii(states).encode()).hexdigest()[:24]

    def content(self) -> str:
        """Decisions hang on this, so they follow a file that moves and leave one that changes."""
        try:
            digests = sorted(map(digest, self.each_file()))
        except OSError:
            digests = []
        return hashlib.sha256(b"".join(digests) or self.key().encode()).hexdigest()[:24]

    def each_file(self) -> list[Path]:
        """A note that is saved into a study's folder is no part of the study."""
        return [
            file
            for path in map(Path, self.files.values())
            for file in (filter(is_dicom_file, visible_files(path)) if path.is_dir() else [path])
        ]


@dataclass(frozen=True)
class Scored:
    """One model's answers to an item, while its files stay as they were."""

    stamp: str
    content: str
    answers: list[Answer]
    turn: Turn = field(default_factory=Turn)
    shape: tuple[int, ...] = ()
    """Of a film, as it is stored."""

    def upright(self, box: Edges) -> Edges:
        return box and tuple(map(round, Box(*box).turned(self.turn, self.shape)))

    def as_stored(self, box: Box) -> Edges:
        return tuple(map(round, box.turned(self.turn.back(), self.upright_shape)))

    def upright_point(self, x: float, y: float) -> Point:
        return Box(x, y, x, y).turned(self.turn, self.shape).centre

    def stored_point(self, x: float, y: float) -> Point:
        return Box(x, y, x, y).turned(self.turn.back(), self.upright_shape).centre

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.turn.transpose else self.shape

    def to_json(self) -> str:
        answers = [replace(answer, array=None, uids={}) for answer in self.answers]
        return json.dumps(asdict(replace(self, answers=answers)))

    @staticmethod
    def from_json(text: str) -> "Scored":
        values = json.loads(text)
        for answer in values["answers"]:
            answer["also"] = {
                label: Finding(**finding) for label, finding in answer["also"].items()
            }
            answer["box"] = tuple(answer["box"])
            if corners := answer.get("geometry"):
                answer["geometry"] = Geometry(*map(tuple, corners.values()))
            if answer.get("joint_space"):
                answer["joint_space"] = JointSpace.from_json(answer["joint_space"])
        answers = [Answer(**answer) for answer in values["answers"]]
        return Scored(**values | {"answers": answers, "turn": Turn(**values["turn"])})


@dataclass(frozen=True)
class Decision:
    """All that a reader holds of one knee. A later one supersedes it, and none is deleted."""

    content: str
    task: TaskName
    knee: str
    """The side on which the model found it, or blank. `side` is the reader's."""
    reader: str
    kind: Kind = "first"
    time: str = ""
    model_id: str = ""
    calls: dict[str, str] = field(default_factory=dict)
    """By question, the class that the model beside the reader called."""
    labels: dict[str, int] = field(default_factory=dict)
    """By question."""
    side: str = ""
    box: Edges = ()
    dropped: bool = False
    blind: bool = False
    """Whether the labels were given before the reader had seen any model's answer."""
    joint_space: JointSpace | None = None
    """All its lines as the reader left them, if they have moved any."""

    @property
    def side_in_files(self) -> str:
        """The one that picks this knee out. An exam's headers do, whatever the reader says."""
        return self.knee if self.task == "mri" and self.knee else self.side

    @property
    def needs_box(self) -> bool:
        """Whether its side alone would pick out the film's other knee."""
        return self.task == "xray" and not self.box and OTHER_SIDE.get(self.knee) == self.side

    def is_settled(self, main_question: str) -> bool:
        return self.dropped or main_question in self.labels

    def on_side(self, side: str) -> "Decision":
        """What was the medial compartment of one side's knee is the lateral one of the other's."""
        space, other = self.joint_space, {"medial": "lateral", "lateral": "medial"}
        if space and {side, self.side} == {"L", "R"}:
            space = replace(space, lines={other.get(n, n): ends for n, ends in space.lines.items()})
        return replace(self, side=side, joint_space=space)


def overlap(one: Edges, other: Edges) -> bool:
    """Whether two boxes hold one knee."""
    a, b = Box(*one), Box(*other)
    return a.shared_area(b) > min(a.width * a.height, b.width * b.height) / 2


@dataclass(frozen=True)
class Study:
    """Several readers, who grade the same cases apart."""

    readers: list[str]
    repeat: float
    """The share of the cases that comes twice."""
    models: list[str]
    seed: str
    """No reader is told it, since their order follows from it."""


class Slot(NamedTuple):
    """A place in one reader's list."""

    reader: str
    place: int
    item: int
    kind: Kind
    closed: bool = False
