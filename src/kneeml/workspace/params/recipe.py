"""What both tasks' recipes have, and how they are varied and searched."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from kneeml.workspace.params.base import Section, Train

FIXED_IN_SEARCH = ("train.epochs", "train.epoch_share", "train.seed", "all_grades")
SYMBOLS = {
    "loss.epsilon": "\N{GREEK SMALL LETTER EPSILON}",
    "loss.alpha": "\N{GREEK SMALL LETTER ALPHA}",
    "loss.beta": "\N{GREEK SMALL LETTER BETA}",
    "exchange.candidates": "N",
}
"""The paper's names."""


def put(values: dict[str, Any], path: str, value: Any) -> None:
    """Set the value at a key such as `train.epochs`."""
    *sections, key = path.split(".")
    for section in sections:
        values = values.setdefault(section, {})
    values[key] = value


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values by keys such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            dotted(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


class BaseRecipe(Section):
    train: Train

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy with other values at these dotted keys."""
        values = self.model_dump()
        for key, value in changes.items():
            self.value(key)
            put(values, key, value)
        try:
            return self.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None

    def value(self, path: str) -> Any:
        found: Any = self
        for key in path.split("."):
            if not isinstance(found, Section) or key not in type(found).model_fields:
                raise ValueError(f"the recipe has no key {path}")
            found = getattr(found, key)
        return found

    def passes_per_case(self) -> float:
        return 1

    def teachers(self) -> list[str]:
        return []

    def learns_every_label(self) -> bool:
        return False

    def is_ordinal(self) -> bool:
        """Whether it learns that the classes have an order. Such a model calls the median class."""
        return False

    def with_work_of(self, other: "BaseRecipe") -> Self:
        """A copy whose epochs hold as many forward passes as the other's."""
        share = other.train.epoch_share * other.passes_per_case() / self.passes_per_case()
        return self.changed({"train.epoch_share": share})


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


Space = dict[str, Range | list[bool | int | float | str | None]]


class Search(Section):
    trials: int = Field(0, ge=0, description="0 turns the search off")
    minutes: float = Field(240.0, gt=0, description="no trial starts after this much trial time")
    epochs: int = Field(2, ge=1, description="of each trial; none is pruned before half of them")
    fresh_seeds: int = Field(2, ge=1, description="on which a winner must beat the recipe again")
    workers: int | None = Field(None, ge=1, description="trials at once; null is one per GPU")
    space: Space

    def check_against(self, recipe: BaseRecipe) -> None:
        if self.trials and not self.space:
            raise ValueError("search.space is empty; name a key of the recipe, or set trials to 0")
        for key, options in self.space.items() if self.trials else ():
            if key in FIXED_IN_SEARCH:
                raise ValueError(f"search.space: trials must share {key}; remove it")
            ends = [options.low, options.high] if isinstance(options, Range) else options
            for end in ends:
                recipe.changed({key: end})
            start = recipe.value(key)
            if isinstance(options, Range):
                ends = [start] if start is not None and options.low <= start <= options.high else []
            if start not in ends:
                raise ValueError(f"search.space.{key} must include the recipe's value, {start}")
