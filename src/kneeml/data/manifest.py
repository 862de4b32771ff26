"""The manifest: one row per case, all text, with blank for unknown. See docs/reference/data.md."""

import io
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from kneeml.core.target import FURTHER_TARGETS, OARSI_TARGETS
from kneeml.data.rows import OPTIONS
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.migrations.manifest import with_codes
from kneeml.runtime.csv_table import FORMULA

FORMAT = 1
SPLITS = ("train", "val", "test")
RANKS = {split: number for number, split in enumerate(SPLITS)}
COLUMNS = ("case", "person", "split", "reason", "reason_code", "digest")
NAMELESS = "unknown-"
"""How the stand-in id begins of a case that names no person."""
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
_QUOTED_OR_ROW_END = re.compile(r'("[^"]*")|\r\n')

# Arrow, which pandas prefers where it is installed, cannot hold a file name that is not UTF-8.
pd.set_option("mode.string_storage", "python")


@dataclass(frozen=True)
class About:
    task: str
    layout: str
    phantom: bool
    notes: list[str]
    format: int = FORMAT

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(path: Path) -> "About":
        values = json.loads(path.read_text("utf-8"))
        if values["format"] > FORMAT:
            raise KneemlError(f"{path} was written by a newer kneeml. Upgrade kneeml.")
        return About(**values)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    write_whole(path, to_csv(table))


def to_csv(table: pd.DataFrame) -> str:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    return to_plain_csv(table.replace(FORMULA, r"'\1", regex=True))


def to_plain_csv(table: pd.DataFrame) -> str:
    """With no apostrophes, for a table that is read again as the user's own."""
    # csv quotes a carriage return only if it is a part of the rows' ending.
    text = table.to_csv(index=False, lineterminator="\r\n")
    return escape_bytes(_QUOTED_OR_ROW_END.sub(lambda match: match[1] or "\n", text))


def read_csv(path: Path) -> pd.DataFrame:
    text = unescape_bytes(path.read_bytes().decode("utf-8-sig"))
    table = pd.read_csv(
        io.StringIO(text), dtype=str, keep_default_na=False, encoding_errors="surrogatepass"
    )
    return table.replace(r"^'", "", regex=True)


def read_manifest(path: Path) -> pd.DataFrame:
    return with_codes(read_csv(path), "reason")


def escape_bytes(text: str) -> str:
    r"""Valid Unicode, in which a file name's stray byte E9 is spelt as Python does: `\udce9`."""
    return text.encode(errors="backslashreplace").decode()


def unescape_bytes(text: str) -> str:
    return _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), text)


def used(manifest: pd.DataFrame) -> pd.DataFrame:
    return manifest[manifest["reason"] == ""]


def column_of(table: pd.DataFrame, name: str) -> "pd.Series[str]":
    """Blank if the table lacks it."""
    return table[name] if name in table else pd.Series("", table.index, dtype=str)


def prefixed(table: pd.DataFrame, prefix: str) -> list[str]:
    return [column for column in table.columns if column.startswith(prefix)]


def main_labels(cases: pd.DataFrame) -> list[str]:
    """The columns that can be a main target. OARSI grades never decide which cases are used."""
    return [c for c in prefixed(cases, "label_") if c.removeprefix("label_") not in OARSI_TARGETS]


def located(cases: pd.DataFrame, root: Path) -> pd.DataFrame:
    """A stored table names its files from the workspace's root."""
    if root == Path():
        return cases
    return _with_files(cases, lambda path: str(root / path))


def as_stored(cases: pd.DataFrame, root: Path) -> pd.DataFrame:
    return _with_files(cases, lambda path: path.removeprefix(f"{root}/"))


def _with_files(cases: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    files = cases[prefixed(cases, "file_")].map(lambda path: change(path) if path else "")
    return cases.assign(**files.astype(str))


def short_names(cases: pd.DataFrame) -> "pd.Series[str]":
    """What contact sheets and corrections call each case."""
    return cases["case"].str.replace(r"^row \d+: |.*[/\\]", "", regex=True)


def input_key(manifest: pd.DataFrame) -> list[str]:
    """The columns that decide what preprocessing makes of a case."""
    return ["digest", *(option for option in OPTIONS if option in manifest)]


def corrected(cases: pd.DataFrame) -> pd.DataFrame:
    """The cases with the user's `corrected_*` options in place of their own."""
    for column in prefixed(cases, "corrected_"):
        option, changed = column.removeprefix("corrected_"), cases[column].fillna("")
        cases = cases.assign(**{option: changed.where(changed != "", cases.get(option, ""))})
    return cases


def truth_of(cases: pd.DataFrame, label: str) -> "pd.Series[int]":
    """For a further target: its class's number, and -1 where the label is not given."""
    numbers = {str(number): number for number in range(len(FURTHER_TARGETS[label].classes))}
    return column_of(cases, f"label_{label}").map(numbers).fillna(-1).astype(int)


def labelled(cases: pd.DataFrame, label: str) -> pd.DataFrame:
    """The cases that have the label, with it as their `truth`."""
    truth = truth_of(cases, label)
    return cases.assign(truth=truth)[truth >= 0]
