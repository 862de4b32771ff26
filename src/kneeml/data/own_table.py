"""A user's own table of cases: the part that is the same for every task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kneeml.data.source import SPLIT_OF, is_system_file
from kneeml.data.tables import SUFFIXES, read_table
from kneeml.errors import KneemlError

_PERSON = [
    f"{who}{suffix}"
    for who in ("person", "patient", "subject", "participant")
    for suffix in ("", "id", "_id")
]


@dataclass(frozen=True)
class TableForm:
    required: Sequence[str]
    aliases: Mapping[str, Sequence[str]]

    def read(self, path: Path) -> pd.DataFrame | None:
        return read_table(path, self.required, {"person": _PERSON, **self.aliases})

    def find(self, place: Path) -> tuple[Path, pd.DataFrame] | None:
        """The table at `place`, or the one table of this form directly inside that folder."""
        paths = [
            path
            for path in (sorted(place.iterdir()) if place.is_dir() else [place])
            if path.suffix.lower() in SUFFIXES and not is_system_file(Path(path.name))
        ]
        found = [(path, table) for path in paths if (table := self.read(path)) is not None]
        if len(found) > 1:
            names = ", ".join(path.name for path, _ in found)
            raise KneemlError(f"{place} holds several tables of cases ({names}). Name one.")
        if found and found[0][1].empty:
            raise KneemlError(f"{found[0][0]} has a header and no rows. Add the cases.")
        return found[0] if found else None


def shared_columns(table: pd.DataFrame, taken: Sequence[str]) -> pd.DataFrame:
    """Person and split, and every column that the task did not take as `extra_*`."""
    rest = table.drop(columns=list(taken), errors="ignore")
    if "split" in rest:
        rest["split"] = rest["split"].map(lambda word: SPLIT_OF.get(word.lower(), word))
    return rest.rename(columns=lambda c: c if c in ("person", "split") else f"extra_{c}")
