"""A model for each kind of image, and the questions that a reader answers beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kneeml.core.target import KL_GRADES, MRI_TARGETS, OARSI_TARGETS, OARSI_TITLES, Target
from kneeml.errors import KneemlError, Refusal
from kneeml.prediction.drift import WINDOW, judge_drift
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.track_record import track_record
from kneeml.registry.lookup import find_package
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import SIDE_OF, Case
from kneeml.runtime.mri.exams import read_exams
from kneeml.runtime.mri.geometry import PLANE_WORDS
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import TaskName
from kneeml.runtime.xray.prepare import read_film
from kneeml.server.review.records import Item, Scored
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace

NO_MODEL = "no MRI model was named; start kneeml again with --model and one"
_TITLES = {"acl": "ACL", "meniscus": "Meniscus", "abnormal": "The whole exam"}
_TITLES |= {name: title.capitalize() for name, title in OARSI_TITLES.items()}


@dataclass(frozen=True)
class Question:
    """A target, as a reader labels it."""

    name: str
    """What decisions know it by."""
    target: str
    title: str
    choices: list[str]
    """By label."""


@dataclass(frozen=True)
class Grader:
    """Without a model it refuses every exam, which a reader can still look at and label."""

    task: TaskName
    name: str = ""
    package: Path | None = None
    predictor: Predictor | None = None
    model_id: str = ""
    confidence_note: str = ""
    targets: Sequence[Target] = tuple(MRI_TARGETS.values())
    preprocess: dict[str, Any] = field(default_factory=lambda: {"views": PLANE_WORDS})

    @property
    def target(self) -> Target:
        return self.targets[0]

    @cached_property
    def questions(self) -> list[Question]:
        """The main one first. A reader has every grade of a scale, whichever the model knows."""
        if self.task == "mri":
            return list(map(self._question, self.targets))
        grade = Question("grade", "grade", "KL grade", [f"KL-{n}" for n in range(KL_GRADES)])
        features = [OARSI_TARGETS[t.name] for t in self.targets if t.name in OARSI_TARGETS]
        return [grade, *map(self._question, features)]

    @property
    def main_question(self) -> str:
        return self.questions[0].name

    def _question(self, target: Target) -> Question:
        # A table's plain `label` column can mean another finding for each model.
        name = f"label of {self.name}" if target.name == "label" else target.name
        return Question(name, target.name, _TITLES.get(name, f"The {name}"), target.class_names)

    def calls(self, answer: Answer) -> dict[str, str]:
        """By question, the class that it calls."""
        called = {name: finding.prediction for name, finding in answer.also.items()}
        called[self.target.name] = answer.prediction or ""
        return {q.name: called[q.target] for q in self.questions if called.get(q.target)}

    @cached_property
    def track_record(self) -> str:
        return track_record(self.package) if self.package else ""

    @property
    def views(self) -> list[str]:
        return list(self.preprocess["views"])

    def answer(self, case: Case) -> list[Answer]:
        if self.predictor:
            return self.predictor.predict(case)
        sides = [""]
        with suppress(Refusal):
            sides = [case.side()] if case.side() else [e.side for e in read_exams(case, self.views)]
        return [replace(self.refuse(NO_MODEL), side=side or None) for side in sides]

    def refuse(self, reason: str) -> Answer:
        if self.predictor:
            return self.predictor.refuse("", reason)
        return Answer("", "", "", False, None, "refused", reason)

    def score(self, item: Item) -> tuple[Scored, Case | None]:
        scored, case = Scored(item.stamp(), item.content(), []), None
        try:
            case = item.read()
            scored = replace(scored, answers=self.answer(case))
        except Refusal as refusal:
            # With no stamp, a file that could not be read is tried again.
            scored = replace(scored, stamp="", answers=[self.refuse(refusal.reason)])
        if case and self.task == "xray" and scored.answers[0].status != "error":
            with suppress(Refusal):
                film = read_film(case)
                scored = replace(scored, turn=film.turn, shape=film.stored.shape)
        # The two knees of a film stay apart even where both are refused.
        stated = SIDE_OF.get(item.options.get("side", "").lower()) or None
        answers = [replace(answer, side=answer.side or stated) for answer in scored.answers]
        return replace(scored, answers=answers), case

    def drift(self, store: Store) -> list[str]:
        """Warnings about the knees that the DICOM node has lately scored."""
        recent = store.arrivals(self.model_id, WINDOW)
        return judge_drift(self.package, recent) if self.package else []


def load_graders(workspace: Workspace, names: Sequence[str]) -> dict[TaskName, Grader]:
    """The starter reads radiographs unless another model is named for them."""
    graders: dict[TaskName, Grader] = {}
    for name in names:
        grader = _load(workspace, name)
        if grader.task in graders:
            raise KneemlError(
                f"{graders[grader.task].name} and {name} read the same kind of image. Give --model "
                "once for radiographs, and once for MRI."
            )
        graders[grader.task] = grader
    films = graders.get("xray") or _load(workspace, "starter")
    return {"xray": films, "mri": graders.get("mri", Grader("mri"))}


def _load(workspace: Workspace, name: str) -> Grader:
    predictor = load_predictor(package := find_package(workspace, name))
    settings = predictor.settings
    model = name, package, predictor, predictor.model_id, settings.confidence_note()
    return Grader(settings.task, *model, settings.targets, settings.preprocess)
