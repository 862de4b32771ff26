"""Turn a data set's cases into one array on disk. flows/preprocess.py runs the chunks."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from kneeml.data.corrections import read_corrections
from kneeml.data.exclusions import TWO_KNEES
from kneeml.data.manifest import corrected, input_key, located, prefixed, read_csv, used, write_csv
from kneeml.data.rows import CaseReader
from kneeml.data.sheets.page import write_sheet
from kneeml.data.tasks import Sheet, task_named
from kneeml.errors import KneemlError, Refusal
from kneeml.files import replacing
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.errors import Notice
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.workspace import Workspace

CHUNK_BYTES, CHUNK_CASES = 2**27, 100
Findings = list[dict[str, Any]]


class Preprocessing:
    def __init__(self, workspace: Workspace, name: str, scratch: Path) -> None:
        params = workspace.params()
        task = params.datasets[name].task
        self.name, self.files, self.scratch = name, workspace.dataset(name), scratch
        self.draft = scratch / self.files.arrays.name
        self.task, self.root = task, workspace.root
        self.settings = params.of(task).preprocess.model_dump() | {
            "folder": workspace.task_folder(task)
        }
        inputs, manifest = read_csv(self.files.inputs), used(read_csv(self.files.manifest))
        changes = read_corrections(self.files.corrections, inputs, self.sheet.corrected_options)
        self.inputs, key = inputs.join(changes), input_key(manifest)
        # The digests pin the content; the manifest only says where it lies today.
        places = manifest[[*key, *prefixed(manifest, "file_")]]
        cases = corrected(self.inputs.merge(places, "left", on=key, validate="1:1"))
        self.cases = located(cases, workspace.root)

    @property
    def sheet(self) -> Sheet:
        # Dask pickles this object, and modules do not pickle.
        return task_named(self.task).sheet

    def start(self) -> list[range]:
        """Create the array, and divide its rows into chunks."""
        shape, count = preprocessor_for(self.task).shape(self.settings), len(self.cases)
        np.lib.format.open_memmap(self.draft, "w+", np.uint8, (count, *shape))
        step = min(max(CHUNK_BYTES // math.prod(shape), 1), CHUNK_CASES)
        return [range(first, min(first + step, count)) for first in range(0, count, step)]

    def prepare(self, rows: range) -> Findings:
        """Fill in some rows. Doing so twice, or beside other chunks, is safe."""
        arrays, reader, findings = np.load(self.draft, mmap_mode="r"), CaseReader(), []
        # Plain writes report a full disk, where writes to a mapping would kill the process.
        with self.draft.open("r+b") as file:
            for row in rows:
                case, prepared, cells = self._prepare_one(self.cases.iloc[row].to_dict(), reader)
                findings.append({"refusal": "", "refusal_code": "", "warnings": ()} | cells)
                if prepared:
                    assert prepared.array.shape == arrays.shape[1:]
                    file.seek(arrays.offset + row * arrays.strides[0])
                    file.write(prepared.array.tobytes())
                if case and (thumbnail := self.sheet.thumbnail(case, prepared)):
                    thumbnail.save(self.scratch / f"{row}.jpg", quality=90)
        return findings

    def finish(self, findings: Findings) -> list[str]:
        """Record what was found in each row, draw the contact sheet, and sum up."""
        self.draft.replace(self.files.arrays)
        table = self.inputs.join(pd.DataFrame(findings, dtype=object))
        table["warnings"] = table["warnings"].map("; ".join)
        write_csv(table, self.files.prepared)
        shown = table.loc[sorted(int(path.stem) for path in self.scratch.iterdir())]
        tiles = self.sheet.tiles(shown, lambda row: Image.open(self.scratch / f"{row}.jpg").copy())
        guide = (
            f"{self.sheet.guide(self.settings)} To correct or drop a case, run `kneeml review "
            f"{self.name}`. Or copy its line into {self.files.corrections.relative_to(self.root)}, "
            f"whose columns are {task_named(self.task).conventions.CORRECTIONS}, and edit it: yes "
            "after the last comma drops the case. Then run `dvc repro`."
        )
        with replacing(self.files.sheet) as draft:
            first = write_sheet(draft, self.name, guide, tiles).name
        page = (self.files.sheet / first).relative_to(self.root)

        remarks = Counter(f"refused, {text}" for text in table["refusal"] if text)
        remarks.update(text for row in findings for text in row["warnings"])
        lines = [f"  {count}: {text}" for text, count in remarks.most_common()]
        if not (done := (table["refusal"] == "").sum()):
            raise KneemlError("\n".join([f"No case of {self.name} is usable. See {page}", *lines]))
        return [*lines, f"Prepared {done} of {len(table)} cases. See {page}"]

    def _prepare_one(
        self, row: Mapping[Any, str], reader: CaseReader
    ) -> tuple[Case | None, Prepared | None, dict[str, Any]]:
        case = None
        try:
            if row["dropped"]:
                raise Refusal(Notice("dropped", "dropped in the corrections"))
            case = reader.read(row)
            prepared, *others = preprocessor_for(self.task).prepare(case, self.settings)
            if others:
                raise Refusal(TWO_KNEES)
            assert isinstance(prepared, Prepared)  # A case with nothing usable is refused whole.
        except Refusal as refusal:
            return case, None, {"refusal": str(refusal), "refusal_code": refusal.reason.code}
        cells = {f"found_{key}": value for key, value in prepared.fields.items()}
        return case, prepared, {"warnings": prepared.warnings, **cells}
