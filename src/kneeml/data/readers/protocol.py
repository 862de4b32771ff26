"""What the pipeline asks of a reader."""

from pathlib import Path
from typing import Protocol

from kneeml.data.readers.own_table import TableForm
from kneeml.data.readers.source import Source
from kneeml.workspace.params.schema import Selection


class Reader(Protocol):
    """Reads one kind of data, in any of its layouts."""

    LAYOUTS: str

    @property
    def TABLE(self) -> TableForm:
        """The form of a user's own table."""

    def read_source(self, place: Path, select: Selection) -> Source | None:
        """None if the place holds none of its layouts."""

    def table_column(self, manifest_column: str) -> str:
        """What a user's table calls a column of the manifest."""
