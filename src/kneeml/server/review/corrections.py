"""Reading and writing one case's line in a data set's corrections. Other lines stay as they are."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kneeml.data.corrections import (
    Line,
    correction_cells,
    match_lines,
    open_corrections,
    read_lines,
)
from kneeml.data.manifest import read_csv, to_plain_csv
from kneeml.data.rows import options_of
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.files import scratch_beside
from kneeml.outputs import Kind, output_in
from kneeml.server.review.records import Edges, Item
from kneeml.workspace import Workspace


class Correction(NamedTuple):
    side: str = ""
    box: Edges = ()
    dropped: bool = False


class Corrections:
    def __init__(self, workspace: Workspace, item: Item) -> None:
        self._item, self._task = item, task_named(item.task)
        self._path = workspace.dataset(item.dataset).corrections
        self._header = self._task.conventions.CORRECTIONS
        if not self._path.exists():
            raise KneemlError(f"{self._path} is missing. Restore it, or run `dvc repro check`.")
        inputs = read_csv(workspace.dataset(item.dataset).inputs)
        self._knees = inputs[inputs["name"] == item.name]
        rows = [n for n, row in self._knees.iterrows() if options_of(dict(row)) == item.options]
        if not rows:
            raise KneemlError(f"{item.dataset} has changed. Start `kneeml review` again.")
        self._row: Any = rows[0]

    def read(self) -> Correction:
        return self._all(self._lines(self._path)).get(self._row, Correction())

    def write(self, correction: Correction) -> None:
        stated = self._item.options.get("side")
        if stated and correction.side not in (stated, ""):
            raise KneemlError("The data set states this knee's side. Change it there.")
        lines = self._lines(self._path)
        wanted = self._all(lines) | {self._row: correction}
        cells = open_corrections(self._path).cells
        cells = cells.reindex(columns=[*dict.fromkeys([*self._header.split(","), *cells])])
        # A line with no side can stand for both knees, so the whole film's are written again.
        notes = cells.loc[[line.row for line in lines]].drop(columns=self._header.split(","))
        kept = {name: "; ".join(filter(None, notes[name])) for name in notes}
        new = [self._cells(row, fix) | kept for row, fix in wanted.items() if fix != Correction()]
        table = pd.concat([cells.drop(notes.index), pd.DataFrame(new)])[cells.columns]
        output = output_in(self._path.parent, Kind(self._path.name))
        with scratch_beside(self._path) as folder:
            (draft := folder / self._path.name).write_bytes(to_plain_csv(table).encode())
            self._all(self._lines(draft))  # What the pipeline would refuse is never saved.
            output.replace(folder, back_up=not output.is_own(Path(self._path.name)))

    def _cells(self, row: int, correction: Correction) -> dict[str, str]:
        side = correction.side or str(self._knees.loc[row].get("side", ""))
        return correction_cells(self._item.name, side, correction.box, correction.dropped)

    def _lines(self, path: Path) -> list[Line]:
        """Those that name this film or exam."""
        lines = read_lines(path, self._task.sheet.corrected_options, self._header)
        return [line for line in lines if line.names(self._item.name)]

    def _all(self, lines: list[Line]) -> dict[int, Correction]:
        return {
            row: Correction(
                changes.get("corrected_side", ""),
                tuple(round(float(edge)) for edge in changes.get("corrected_box", "").split()),
                bool(changes["dropped"]),
            )
            for row, changes in match_lines(lines, self._knees).items()
        }
