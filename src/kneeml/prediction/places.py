"""The cases in the files, folders and tables that a user names."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kneeml.errors import LOG, KneemlError
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.settings import Settings
from kneeml.runtime.table import Row
from kneeml.runtime.xray.files import is_image

if TYPE_CHECKING:
    from kneeml.workspace.params.schema import Selection


def cases_at(settings: Settings, paths: Iterable[Path], select: "Selection | None") -> list[Row]:
    has_options = select and select.model_dump(exclude_defaults=True)
    rows: list[Row] = []
    for path in paths:
        if not path.exists():
            raise KneemlError(f"{path} does not exist. Check the path.")
        # A film needs no reader. They load pandas, and would make a table of each of thousands.
        if settings.task == "xray" and not has_options and path.is_file() and is_image(path):
            rows.append({"case": str(path), "file_image": str(path)})
        else:
            rows += _read_cases(settings, path, select)
    return rows


def with_side(rows: list[Row], side: str | None) -> list[Row]:
    """A side that a table states is kept."""
    return [row | {"side": row.get("side") or side} for row in rows] if side else rows


def _read_cases(settings: Settings, path: Path, select: "Selection | None") -> list[Row]:
    from kneeml.data.readers.source import passed_over
    from kneeml.data.tasks import task_named
    from kneeml.workspace.params.schema import AS_IT_IS

    inputs = preprocessor_for(settings.task).inputs(settings.preprocess)
    cases = task_named(settings.task).reader.find_cases(path, inputs, select or AS_IT_IS)
    notes = passed_over(path, cases) if path.is_dir() else []
    if cases.empty:
        fault = f"{path} holds nothing that this model reads. Check the path."
        raise KneemlError(" ".join([fault, *notes]))
    for note in notes:
        LOG.warning("%s", note)
    return cast(list[Row], cases.fillna("").to_dict("records"))
