"""Experiment tables: rows of changes to a recipe, as YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from kneeml.errors import KneemlError
from kneeml.runtime.settings import TaskName
from kneeml.training.data import TrainingData
from kneeml.workspace.params.base import Section
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.recipe import BaseRecipe

TABLES = Path(__file__).with_name("tables.yaml")


class Published(Section):
    """A paper's figure in the table's metric, and what else it states."""

    figure: float = Field(ge=0, le=1)
    f1: float | None = Field(None, ge=0, le=1)
    parameters: int | None = Field(None, gt=0)


class Table(Section):
    task: TaskName
    title: str
    metric: Literal["accuracy", "auc"] = "accuracy"
    equal_work: bool = False
    """Whether each row's epochs hold as many passes as the first row's, by drawing fewer cases."""
    rates: int = Field(1, ge=1, le=5)
    """How many learning rates each row tries, around its own."""
    features: bool = False
    """Whether to draw each row's t-SNE."""
    all: dict[str, Any] = Field({})
    rows: dict[str, dict[str, Any]] = Field(min_length=1)
    published_rows: dict[str, Published] = Field({})
    """Methods that are not run here."""


@dataclass(frozen=True)
class Row:
    name: str
    data: TrainingData
    published: Published | None
    by_knee: bool

    @property
    def recipe(self) -> BaseRecipe:
        return self.data.section.recipe


def load_table(name: str) -> Table:
    shipped = read_values(TABLES)
    if name not in shipped and not Path(name).is_file():
        raise KneemlError(
            f"There is no table {name}. Give a YAML file, or one of {', '.join(shipped)}."
        )
    try:
        return Table.model_validate(shipped.get(name) or read_values(Path(name)))
    except ValidationError as error:
        fault = error.errors()[0]
        raise KneemlError(f"{name}: {fault['loc'][0]}: {fault['msg']}. Correct it.") from None


def plan_rows(table: Table, data: TrainingData, overrides: Mapping[str, Any]) -> list[Row]:
    rows: list[Row] = []
    for name, row_changes in table.rows.items():
        changes = {**table.all, **row_changes, **overrides}
        figure, f1, split, views = (
            changes.pop(key, None) for key in ("published", "published_f1", "split", "views")
        )
        try:
            are_shares = all(
                v is None or (isinstance(v, float) and 0 <= v <= 1) for v in (figure, f1)
            )
            if split not in (None, "knee") or not are_shares:
                raise ValueError("`split` can only be knee, and `published` only a share")
            published = None if figure is None else Published(figure=figure, f1=f1)
            recipe = data.section.recipe.changed(changes)
            if recipe.teachers():
                raise ValueError("a table has no teachers; train two models, and compare those")
            recipe = recipe.with_work_of(rows[0].recipe) if table.equal_work and rows else recipe
            chosen = replace(data, section=data.section.model_copy(update={"recipe": recipe}))
            rows.append(
                Row(name, _of_views(chosen, views) if views else chosen, published, bool(split))
            )
        except ValueError as error:
            raise KneemlError(f"Row `{name}`: {error}. Correct the table, or --set.") from None
    return rows


def _of_views(data: TrainingData, views: list[str]) -> TrainingData:
    section = data.section
    if not isinstance(section, Mri) or not set(views) <= set(section.preprocess.views):
        raise ValueError("its views are not all in mri.preprocess.views")
    indices = [section.preprocess.views.index(view) for view in views]
    preprocess = section.preprocess.model_copy(update={"views": views})
    return replace(
        data, section=section.model_copy(update={"preprocess": preprocess}), views=indices
    )
