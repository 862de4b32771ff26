"""People whom an older release kept apart, and who turn out to be one."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.manifest import read_csv, used, write_csv
from kneeml.data.people import OTHER_ID, real_ids
from kneeml.data.rows import CaseReader
from kneeml.data.trained_on import MARKS
from kneeml.errors import Refusal
from kneeml.privacy import OWNER, restrict
from kneeml.runtime.visits import visit_of
from kneeml.workspace import Workspace


def joined_people(workspace: Workspace, earlier: Path) -> dict[str, int]:
    """Says who they are. By model, how many of them its test split shared with another split.

    `earlier` holds each data set's manifest from before the upgrade.
    """
    params, tables = workspace.params(), {}
    for name, dataset in params.datasets.items():
        if not (path := earlier / f"{name}.csv").exists():
            continue
        now = read_csv(workspace.dataset(name).manifest).drop_duplicates("case").set_index("case")
        cases = used(read_csv(path))
        scope = f"{name}/" * dataset.select.own_ids
        tables[name] = cases.assign(
            was=f"{name}/" + cases["person"], person=scope + cases["case"].map(now["person"])
        )
        _tell(name, tables[name], "as their DICOM headers show")
    for task in {dataset.task for dataset in params.datasets.values()}:
        names = [name for name in tables if params.datasets[name].task == task]
        if len(names) > 1:
            cases = pd.concat([tables[name].assign(was=name) for name in names])
            remedy = "set `select: {own_ids: true}` for each that numbers its patients apart"
            _tell(" and ".join(names), cases, f"as they have one id; if that is wrong, {remedy}")
    leaked = {}
    for name, model in params.models.items():
        if parts := [tables[source] for source in model.datasets if source in tables]:
            splits = pd.concat(parts).groupby("person")["split"].agg(set)
            leaked[name] = sum("test" in names and len(names) > 1 for names in splits)
    return leaked


def _tell(where: str, cases: pd.DataFrame, why: str) -> None:
    counts = cases.groupby("person")[["was", "split"]].nunique()
    if len(joined := counts[counts["was"] > 1]):
        print(
            f"In {where}, {joined['was'].sum()} people who were kept apart are {len(joined)}, "
            f"{why}. {(joined['split'] > 1).sum()} of them were in several splits, so earlier "
            "figures may be too high. No model is now scored on someone whom it has learnt from."
        )


def name_adapted_cases(workspace: Workspace) -> None:
    """An adapted model knows its images. With their headers' ids, the workspace knows whose."""
    for path in workspace.gated_cases():
        if OTHER_ID in (cases := read_csv(path)) or MARKS in cases:
            continue
        restrict(path.parent, OWNER)
        ids = [_header_id(row) for row in cases.to_dict("records")]
        given = real_ids(cases["person_id" if "person_id" in cases else "person"])
        write_csv(cases.assign(person_id=given, **{OTHER_ID: ids}), path)


def _header_id(row: dict[Any, str]) -> str:
    with suppress(Refusal):  # The file is gone.
        return str(visit_of(CaseReader().read(row)).person or "")
    return ""
