"""The whole of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from kneeml.params.base import Name, Scale, Section
from kneeml.params.mri import Mri
from kneeml.params.xray import Xray
from kneeml.tasks import Task


class Selection(Section):
    limit: int | None = Field(None, ge=1)
    visits: list[str] = Field([])
    project: int | None = Field(None, ge=1)


class Dataset(Section):
    task: Task
    path: str = Field(min_length=1)
    select: Selection = Selection()


class Boxes(Section):
    path: str = Field(min_length=1)


class Model(Section):
    task: Task
    dataset: Name
    label: Name
    classes: dict[str, Annotated[list[int], Field(min_length=1)]] = Field(
        min_length=2, max_length=5
    )

    @field_validator("classes")
    @classmethod
    def _ascending(cls, classes: dict[str, list[int]]) -> dict[str, list[int]]:
        values = [value for group in classes.values() for value in sorted(group)]
        if values != sorted(set(values)):
            raise ValueError("list the classes from the lowest label up, each label once")
        return classes

    def class_of_label(self) -> dict[str, str]:
        """Class names by label, as a manifest spells it."""
        return {str(label): name for name, group in self.classes.items() for label in group}


class Split(Section):
    val: float = Field(0.1, gt=0, lt=0.5, description="share of the people")
    test: float = Field(0.2, gt=0, lt=0.5, description="share of the people")
    seed: int = Field(0, ge=0, description="another seed moves people between splits")


class Checks(Section):
    max_unreadable: float = Field(0.01, ge=0, le=1, description="share of the cases")


class Gate(Section):
    min_auc: float = Field(0.8, ge=0.5, le=1, description="floor on validation data")
    margin: float = Field(
        0.02, gt=0, le=0.5, description="AUC loss against the champion that must be ruled out"
    )
    max_refused: float = Field(0.02, ge=0, le=1, description="share of the validation cases")
    max_calibration_error: float = Field(
        0.08, ge=0, le=1, description="or what chance gives on so few cases, if that is more"
    )
    subgroups: list[str] = Field(["side", "sex", "site"], description="where the data gives them")
    min_subgroup_auc: float = Field(0.75, ge=0, le=1, description="with 30 cases a class or more")
    max_instability: float = Field(
        0.1, ge=0, le=1, description="mean change of probability under a small shift or contrast"
    )
    max_seconds: float = Field(10.0, gt=0, description="median time for one case, on this machine")


class Params(Section):
    format: Literal[1] = Field(1, description="version of this file's format")
    preset: str = Field("demo", description="where these values began; see `kneeml preset`")
    datasets: dict[Name, Dataset] = Field({}, description="kept by `kneeml data`")
    models: dict[Name, Model] = Field({}, description="by registered name")
    detectors: dict[Name, Boxes] = Field({}, description="your own boxes; kept by `kneeml data`")
    split: Split = Field(Split(), description="for people whose split is not given")
    checks: Checks = Field(Checks(), description="what stops the pipeline before training")
    gate: Gate = Field(Gate(), description="what a model needs to become champion")
    scale: Scale = Field(
        Scale(), description="each device multiplies the batch, as accumulate does"
    )
    xray: Xray = Field(Xray(), description="SSPE-ViT on radiographs")
    mri: Mri = Field(Mri(), description="multi-view fusion on MRI")

    @model_validator(mode="after")
    def _models_have_data(self) -> Self:
        for name, model in self.models.items():
            dataset = self.datasets.get(model.dataset)
            if dataset is None or dataset.task != model.task:
                raise ValueError(
                    f"models.{name}.dataset: `datasets` has no {model.task} set "
                    f"named {model.dataset}"
                )
        if (detector := self.xray.preprocess.detector) and detector not in self.detectors:
            raise ValueError(f"xray.preprocess.detector: `detectors` has no {detector}")
        return self

    def of(self, task: Task) -> Xray | Mri:
        """The section that holds a task's preprocessing and recipe."""
        section: Xray | Mri = getattr(self, task)
        return section
