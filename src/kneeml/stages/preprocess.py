"""Turn a data set's cases into one array on disk. flows/preprocess.py runs the chunks."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from kneeml.case import Case
from kneeml.data.contact_sheet import write_sheet
from kneeml.errors import Refusal
from kneeml.manifest import input_key, prefixed, read_case, read_csv, used, write_csv
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles
from kneeml.tasks import task_module

CHUNK_BYTES, CHUNK_CASES = 2**27, 200
Findings = list[dict[str, Any]]


class Preprocessing:
    def __init__(self, name: str, scratch: Path) -> None:
        params = load_params()
        task = params.datasets[name].task
        self.name, self.files, self.scratch = name, DatasetFiles(name), scratch
        self.sheet = task_module(task, "data.sheet")
        self.task = task_module(task, "inference.prepare")
        self.settings = params.of(task).preprocess.model_dump()
        self.inputs, manifest = read_csv(self.files.inputs), used(read_csv(self.files.manifest))
        # The digests pin the content; the manifest only says where it lies today.
        key = input_key(manifest)
        self.cases = self.inputs.merge(manifest[[*key, *prefixed(manifest, "file_")]], on=key)

    def start(self) -> list[range]:
        """Create the array, and divide its rows into chunks."""
        shape, count = self.task.shape(self.settings), len(self.cases)
        np.lib.format.open_memmap(self.files.arrays, "w+", np.uint8, (count, *shape))
        step = min(max(CHUNK_BYTES // math.prod(shape), 1), CHUNK_CASES)
        return [range(first, min(first + step, count)) for first in range(0, count, step)]

    def prepare(self, rows: range) -> Findings:
        """Fill in some rows. Doing so twice, or beside other chunks, is safe."""
        arrays = np.load(self.files.arrays, mmap_mode="r")
        findings = []
        # Plain writes report a full disk, where writes to a mapping would kill the process.
        with self.files.arrays.open("r+b") as file:
            for row in rows:
                case = Case({})
                try:
                    case = read_case(self.cases.iloc[row].to_dict())
                    prepared, *others = self.task.prepare(case, self.settings)
                    if others:
                        raise Refusal("two knees and one label; give the side")
                except Refusal as refusal:
                    findings.append({"refusal": str(refusal), "warnings": ""})
                    self._keep(row, self.sheet.thumbnail(case, None))
                    continue
                self._keep(row, self.sheet.thumbnail(case, prepared))
                assert prepared.array.shape == arrays.shape[1:]
                file.seek(arrays.offset + row * arrays.strides[0])
                file.write(prepared.array.tobytes())
                found = {f"found_{key}": value for key, value in prepared.fields.items()}
                findings.append({"refusal": "", "warnings": "; ".join(prepared.warnings), **found})
        return findings

    def finish(self, findings: Findings) -> list[str]:
        """Record what was found in each row, and sum it up."""
        table = self.inputs.join(pd.DataFrame(findings, dtype=object))
        write_csv(table, self.files.prepared)
        remarks = Counter(f"refused, {text}" for text in table["refusal"] if text)
        remarks.update(text for texts in table["warnings"] for text in texts.split("; ") if text)
        shown = table.loc[sorted(int(path.stem) for path in self.scratch.iterdir())]
        tiles = self.sheet.tiles(shown, lambda row: Image.open(self.scratch / f"{row}.jpg").copy())
        page = write_sheet(self.files.sheet, self.name, self.sheet.guide(self.settings), tiles)
        return [
            f"Prepared {(table['refusal'] == '').sum()} cases; check them in {page}",
            *(f"  {count}: {text}" for text, count in remarks.most_common()),
        ]

    def _keep(self, row: int, thumbnail: Image.Image | None) -> None:
        if thumbnail:
            thumbnail.save(self.scratch / f"{row}.jpg", quality=90)
