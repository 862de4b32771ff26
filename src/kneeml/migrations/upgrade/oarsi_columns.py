"""Releases 1 and 2 only carried along a column such as `jsn_medial`, whatever it held."""

from contextlib import suppress

from kneeml.data.conventions.xray import ALLOWED
from kneeml.data.readers.xray.oarsi import oarsi_grades
from kneeml.data.readers.xray.sources import TABLE
from kneeml.errors import KneemlError
from kneeml.pipeline.params_file import write_values
from kneeml.workspace import Workspace


def release_oarsi_columns(workspace: Workspace) -> None:
    """One that holds no OARSI grades is given no role, or the checks would refuse the data set."""
    for name, entry in workspace.params().datasets.items():
        table = None
        with suppress(KneemlError):  # The index names the cause.
            if entry.task == "xray":
                table = TABLE.find(workspace.root / entry.path, entry.select)
        if not table:
            continue
        grades = oarsi_grades(table.cells)[0]
        if others := [c for c in grades.columns if not grades[c].isin(ALLOWED[f"label_{c}"]).all()]:
            columns = entry.select.columns | dict.fromkeys(others, "")
            select = entry.select.model_copy(update={"columns": columns})
            changed = {name: entry.model_copy(update={"select": select})}
            write_values(workspace, {"datasets": workspace.params().datasets | changed})
            print(f"{name}: not read as OARSI grades, as params.yaml says: {', '.join(others)}.")
