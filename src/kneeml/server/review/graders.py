"""A model for each kind of image, and the question that a reader answers beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kneeml.core.target import MRI_TARGETS
from kneeml.errors import KneemlError, Refusal
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.registry.lookup import find_package
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import SIDE_OF, Case
from kneeml.runtime.mri.exams import read_exams
from kneeml.runtime.mri.geometry import PLANE_WORDS
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import TaskName
from kneeml.runtime.xray.prepare import read_film
from kneeml.server.review.records import Item, Scored
from kneeml.workspace import Workspace

NO_MODEL = "no MRI model was named; start kneeml again with --model and one"


@dataclass(frozen=True)
class Grader:
    """Without a model it refuses every exam, which a reader can still look at and label."""

    task: TaskName
    name: str = ""
    package: Path | None = None
    predictor: Predictor | None = None
    confidence_note: str = ""

    @property
    def model_id(self) -> str:
        return self.predictor.model_id if self.predictor else ""

    @property
    def label(self) -> str:
        """The header of its column in a table."""
        return self.predictor.settings.target.name if self.predictor else "acl"

    @property
    def question(self) -> str:
        # A table's plain `label` column can mean another finding for each model.
        return f"label of {self.name}" if self.label == "label" else self.label

    @property
    def classes(self) -> dict[str, list[int]]:
        if self.predictor:
            return self.predictor.settings.target.classes
        return MRI_TARGETS[self.label].classes

    @property
    def choices(self) -> list[str]:
        """By label. A reader has all five grades, whichever the model knows."""
        return [f"KL-{grade}" for grade in range(5)] if self.task == "xray" else [*self.classes]

    @property
    def views(self) -> list[str]:
        return [*(self.predictor.settings.preprocess["views"] if self.predictor else PLANE_WORDS)]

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
    if "xray" not in graders:
        graders["xray"] = _load(workspace, "starter")
    return {"xray": graders["xray"], "mri": graders.get("mri", Grader("mri"))}


def _load(workspace: Workspace, name: str) -> Grader:
    predictor = load_predictor(package := find_package(workspace, name))
    settings = settings_of(package)
    return Grader(settings.task, name, package, predictor, settings.confidence_note())
