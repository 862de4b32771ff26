"""What the pipeline needs to know of a task's data. mypy checks each task against these."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, get_args

import pandas as pd
from PIL import Image

from kneeml.data.readers.recognising import Settle
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import TableForm
from kneeml.data.sheets.page import Tile
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.settings import TaskName
from kneeml.workspace.params.schema import Model, Selection

TASKS: tuple[TaskName, ...] = get_args(TaskName)


class Reader(Protocol):
    LAYOUTS: str
    TABLE: TableForm
    """The form of a user's own table."""

    def read_source(self, place: Path, select: Selection, settle: Settle = ...) -> Source | None:
        """None if the place holds none of its layouts."""

    def fingerprint(self, case: Case) -> dict[str, str]:
        """Decode a case, and give its `digest` and any further columns, or refuse it."""

    def find_cases(self, place: Path, inputs: Sequence[str], select: Selection) -> pd.DataFrame:
        """The cases to score in a file, a folder or a table, labelled or not."""

    def arrivals(
        self, folder: Path, inputs: Sequence[str], select: Selection
    ) -> list[pd.DataFrame]:
        """The cases in a folder that new ones are dropped into."""


class Conventions(Protocol):
    UNIT: str
    """What its cases are called."""
    CORRECTIONS: str
    """The header of a corrections file."""

    @property
    def ALLOWED(self) -> Mapping[str, Sequence[str]]:
        """The values that a manifest's columns may hold."""

    def default_model(
        self, dataset: str, label: str | None, present: Mapping[str, Collection[str]]
    ) -> tuple[str, Model]:
        """The model that `data add` lists, and its name. `present` has each label's values."""

    def rules(
        self, cases: pd.DataFrame, settings: Mapping[str, Any]
    ) -> dict[str, tuple[pd.Series, str]]:
        """Further checks by name: which cases pass, and what it means if one does not."""

    def published(self, model: Model, layouts: Collection[str]) -> tuple[dict[str, float], str]:
        """A paper's figures for this question on data of these layouts, and how they came about."""


class Sheet(Protocol):
    def guide(self, settings: Mapping[str, Any]) -> str:
        """What to look for on the contact sheet."""

    def corrected_options(self, row: Mapping[Any, str], where: str) -> dict[str, str]:
        """The options that a line of corrections sets."""

    def thumbnail(self, case: Case, prepared: Prepared | None) -> Image.Image | None:
        """None for a case that need not be shown."""

    def tiles(
        self, cases: pd.DataFrame, thumbnail_of: Callable[[int], Image.Image]
    ) -> Iterator[Tile]:
        """The doubtful cases first."""


@dataclass(frozen=True)
class Task:
    reader: Reader
    conventions: Conventions
    sheet: Sheet


def task_named(name: TaskName) -> Task:
    # Each task needs libraries that the other does not.
    if name == "xray":
        from kneeml.data.conventions import xray as xray_conventions
        from kneeml.data.readers.xray import sources as xray_reader
        from kneeml.data.sheets import xray as xray_sheet

        return Task(xray_reader, xray_conventions, xray_sheet)
    from kneeml.data.conventions import mri as mri_conventions
    from kneeml.data.readers.mri import sources as mri_reader
    from kneeml.data.sheets import mri as mri_sheet

    return Task(mri_reader, mri_conventions, mri_sheet)
