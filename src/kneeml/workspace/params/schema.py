"""The whole of params.yaml."""

import codecs
import math
import re
from copy import deepcopy
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from kneeml.core.target import FURTHER_TARGETS, MRI_TARGETS, OARSI_TARGETS, Target
from kneeml.runtime.settings import TaskName
from kneeml.workspace.params.base import Name, Scale, Section
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.recipe import dotted, put
from kneeml.workspace.params.xray import Xray

FORMAT: Final = 2
TEACHERS = "distill.teachers"


def _with_slashes(path: str) -> str:
    if "\\" in path:
        raise ValueError("DVC reads this path too, and needs / between its folders")
    return path


def registered_name(model: str) -> str:
    """Without the version or the alias that a user may add."""
    return re.split("[/@]", model.removeprefix("models:/"))[0]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("no encoding has this name; try one such as cp1250 or shift_jis") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Folder = Annotated[str, Field(min_length=1), AfterValidator(_with_slashes)]


class Selection(Section):
    limit: int | None = Field(None, ge=1, description="of people")
    visits: list[str] = Field([], description="of OAI; none is all")
    project: int | None = Field(None, ge=1, description="OAI's reading project")
    sheet: str | None = Field(None, description="of a workbook")
    encoding: Encoding | None = Field(None, description="of a table that is text")
    columns: dict[str, str] = Field({}, description='the header for each role; "" for none')
    images: str | None = Field(None, description="the folder of a table's files, from the table")
    own_ids: bool = Field(False, description="it numbers its patients apart from other data")
    merged: bool = Field(False, description="a merged cell counts in each of its rows")

    def places(self) -> list[Path]:
        """What a command reads besides the table."""
        return [Path(self.images)] if self.images else []


AS_IT_IS = Selection()


class Boxes(Section):
    path: Folder = Field(description="the folder of films and boxes")
    select: Selection = Field(Selection(), description="how its table is read")


class Dataset(Section):
    task: TaskName = Field(description="xray or mri")
    path: Folder = Field(description="the folder that holds it")
    select: Selection = Field(Selection(), description="which part is used, and how it is read")


class Model(Section):
    task: TaskName = Field(description="xray or mri")
    datasets: list[Name] = Field(min_length=1, description="one alone can be `dataset: NAME`")
    shares: dict[Name, Annotated[float, Field(gt=0)]] = Field(
        {}, description="of an epoch, for each of `datasets`; none follows their sizes"
    )
    leave_out: str | None = Field(None, description="a site that serves only as an outside test")
    label: Name = Field(description="grade, acl, meniscus, abnormal or label")
    classes: dict[str, Annotated[list[int], Field(min_length=1)]] = Field(
        min_length=2, max_length=5, description="each class's labels, from the lowest up"
    )
    also: list[str] = Field(
        [], description="further targets of the same network: OARSI grades, or MRI labels"
    )
    recipe: dict[str, Any] = Field({}, description="where it departs from its task's recipe")
    start_from: str | None = Field(None, description="a model whose weights it begins with")

    @model_validator(mode="before")
    @classmethod
    def _one_dataset(cls, values: Any) -> Any:
        """`dataset: a` is short for `datasets: [a]`."""
        if not isinstance(values, dict) or "dataset" not in values:
            return values
        name = (values := dict(values)).pop("dataset")
        if name and values.get("datasets"):
            raise ValueError("give either `dataset` or `datasets`")
        return values | {"datasets": [name]} if name else values

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(set(self.datasets)) < len(self.datasets):
            raise ValueError("name each of `datasets` once")
        if self.shares and set(self.shares) != set(self.datasets):
            raise ValueError("give a share for each of `datasets`, and for no other")
        known = MRI_TARGETS if self.task == "mri" else OARSI_TARGETS
        allowed = [name for name in known if name != self.label]
        if len(set(self.also) & set(allowed)) < len(self.also):
            raise ValueError(f"`also` lists some of {', '.join(allowed)}, each once")
        return self

    def targets(self) -> list[Target]:
        return [Target(self.label, self.classes), *(FURTHER_TARGETS[name] for name in self.also)]

    def changes(self) -> dict[str, Any]:
        """Its own recipe, by dotted keys."""
        return dotted(self.recipe)

    @field_validator("classes")
    @classmethod
    def _ascending(cls, classes: dict[str, list[int]]) -> dict[str, list[int]]:
        values = [value for group in classes.values() for value in sorted(group)]
        if values != sorted(set(values)):
            raise ValueError("list the classes from the lowest label up, each label once")
        return classes

    def classes_needed(self, split: str) -> int:
        """Training needs them all. Figures need two, and leave out any that are absent."""
        return len(self.classes) if split == "train" else 2

    def truth_of_label(self) -> dict[str, int]:
        """Each class's number by its labels, as a manifest spells them."""
        groups = enumerate(self.classes.values())
        return {str(label): number for number, group in groups for label in group}


class Split(Section):
    val: float = Field(0.1, gt=0, lt=0.5, description="share of the people")
    test: float = Field(0.2, gt=0, lt=0.5, description="share of the people")
    seed: int = Field(0, ge=0, description="another seed moves people between splits")


class Checks(Section):
    max_unreadable: float = Field(0.01, ge=0, le=1, description="share of the cases")


class Gate(Section):
    min_cases: int = Field(
        30, ge=2, description="to judge on, with a third as many outside the largest class"
    )
    min_auc: float = Field(0.8, ge=0.5, le=1, description="floor on validation data")
    margin: float = Field(
        0.02,
        gt=0,
        le=0.5,
        description="AUC loss against the champion to rule out; twice for kappa",
    )
    max_refused: float = Field(
        0.02, ge=0, le=1, description="share of the validation cases, rounded up to a case"
    )
    max_calibration_error: float = Field(
        0.08, ge=0, le=1, description="or what chance gives on so few cases, if that is more"
    )
    subgroups: list[str] = Field(["side", "sex", "site"], description="where the data gives them")
    min_subgroup_auc: float = Field(0.75, ge=0, le=1, description="with 30 cases a class or more")
    max_instability: float = Field(
        0.1, ge=0, le=1, description="share of calls that change when the image does, a little"
    )
    max_seconds: float = Field(10.0, gt=0, description="median time for one case, on this machine")

    def most_refused(self, cases: int) -> int:
        """One refusal among 40 cases does not show that a model refuses over 2%."""
        return math.ceil(round(self.max_refused * cases, 6))


class Params(Section):
    format: Literal[1, 2] = Field(FORMAT, description="version of this file's format")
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
            for source in model.datasets:
                if source not in self.datasets or self.datasets[source].task != model.task:
                    raise ValueError(
                        f"models.{name}.dataset: `datasets` has no {model.task} set named {source}"
                    )
            try:
                section = self.section_for(name)
                section.search.check_against(section.recipe)
            except ValueError as error:
                raise ValueError(f"models.{name}.recipe: {error}") from None
        if (detector := self.xray.preprocess.detector) and detector not in self.detectors:
            raise ValueError(f"xray.preprocess.detector: `detectors` has no {detector}")
        return self

    @model_validator(mode="after")
    def _no_model_is_its_own_ancestor(self) -> Self:
        """The teachers in the task's recipe learn neither from themselves nor from each other."""
        for name in set(map(registered_name, self.xray.recipe.teachers())) & self.models.keys():
            if (model := self.models[name]).task == "xray" and TEACHERS not in model.changes():
                put(recipe := deepcopy(model.recipe), TEACHERS, [])
                self.models[name] = model.model_copy(update={"recipe": recipe})
        champions = {
            name: [re.sub("^models:/|@champion$", "", parent) for parent in self.parents(model)]
            for name, model in self.models.items()
        }
        try:
            TopologicalSorter(champions).prepare()
        except CycleError as error:
            name = (circle := error.args[1])[0]
            raise ValueError(
                f"models.{name}: it learns from its own champion ({' -> '.join(circle)}), and "
                f"would train again on every run; name a version, such as models:/{name}/1"
            ) from None
        return self

    def section_for(self, name: str) -> Xray | Mri:
        """A model's task's section, with the model's own changes to the recipe."""
        return self.section_of(self.models[name])

    def section_of(self, model: Model) -> Xray | Mri:
        section = self.of(model.task)
        return section.model_copy(update={"recipe": section.recipe.changed(model.changes())})

    def parents(self, model: Model) -> list[str]:
        """Its start and its teachers. Whoever they have learnt from counts as seen by it."""
        names = [model.start_from, *self.section_of(model).recipe.teachers()]
        return list(dict.fromkeys(filter(None, names)))

    def models_on(self, dataset: str) -> list[str]:
        return [name for name, model in self.models.items() if dataset in model.datasets]

    def of(self, task: TaskName) -> Xray | Mri:
        """The section that holds a task's preprocessing and recipe."""
        section: Xray | Mri = getattr(self, task)
        return section
