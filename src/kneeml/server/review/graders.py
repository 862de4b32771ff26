"""A model for each kind of image, and the question that a reader answers beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kneeml.core.target import KL_GRADES, MRI_TARGETS, Target
from kneeml.errors import KneemlError, Refusal
from kneeml.prediction.drift import WINDOW, judge_drift
from kneeml.prediction.packages import load_predictor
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


@dataclass(frozen=True)
class Grader:
    """Without a model it refuses every exam, which a reader can still look at and label."""

    task: TaskName
    name: str = ""
    package: Path | None = None
    predictor: Predictor | None = None
    model_id: str = ""
    confidence_note: str = ""
    target: Target = field(default_factory=lambda: MRI_TARGETS["acl"])
    preprocess: dict[str, Any] = field(default_factory=lambda: {"views": PLANE_WORDS})

    @property
    def question(self) -> str:
        # A table's plain `label` column can mean another finding for each model.
        return f"label of {self.name}" if self.target.name == "label" else self.target.name

    @property
    def choices(self) -> list[str]:
        """By label. A reader has all five grades, whichever the model knows."""
        grades = [f"KL-{grade}" for grade in range(KL_GRADES)]
        return grades if self.task == "xray" else self.target.class_names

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
    return Grader(settings.task, *model, settings.target, settings.preprocess)
