"""Releases 1 and 2 took a table that was not Unicode for Windows-1252."""

import codecs
from pathlib import Path

from kneeml.data.readers.xray import boxes
from kneeml.data.tasks import task_named
from kneeml.files import write_whole
from kneeml.outputs import keep_as_backup
from kneeml.pipeline.params_file import write_values
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Boxes, Dataset

_TEXT = (".csv", ".tsv", ".txt")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def name_encodings(workspace: Workspace) -> None:
    """params.yaml now has to say so, and corrections are saved again as UTF-8."""
    params = workspace.params()
    for name, entry in (params.datasets | params.detectors).items():
        select = entry.select.model_copy(update={"encoding": "cp1252"})
        named = entry.model_copy(update={"select": select})
        if not entry.select.encoding and _needs_cp1252(workspace.root / entry.path, named):
            section = "datasets" if name in params.datasets else "detectors"
            entries = getattr(workspace.params(), section)
            write_values(workspace, {section: entries | {name: named}})
            print(f"The table of {name} is still read as Windows-1252, as params.yaml now says.")
        if _was_cp1252(path := workspace.dataset(name).corrections):
            write_whole(path, keep_as_backup(path).read_bytes().decode("cp1252"))


def _needs_cp1252(folder: Path, entry: Dataset | Boxes) -> bool:
    """A README does not count, nor do the tables of OAI and MRNet, whose codes alone are read."""
    form = task_named(entry.task).reader.TABLE if isinstance(entry, Dataset) else boxes.TABLE
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in _TEXT]
    files = [path for path in files if not path.name.startswith("~$") and _was_cp1252(path)]
    return any(form.read(path, select=entry.select) for path in files)


def _was_cp1252(path: Path) -> bool:
    data = path.read_bytes() if path.is_file() else b""
    return not data.startswith(_MARKS) and not _fits(data, "utf-8") and _fits(data, "cp1252")


def _fits(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
