"""An export's `grade.py`: the table of `kneeml predict`, with no kneeml, MLflow or pandas."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..runtime.bundle import BUNDLE, Bundle, has_changed
from ..runtime.case import Case, Contents, read_content
from ..runtime.csv_table import csv_parts
from ..runtime.errors import KneemlError, Refusal
from ..runtime.folders import list_files
from ..runtime.hashing import hash_code
from ..runtime.predictor import Predictor
from ..runtime.progress import progress_bar
from ..runtime.sessions import cores
from ..runtime.table import Row, Table

Files = dict[str, Path]
"""A case's files, by input."""


def main(package: Path) -> None:
    parser = ArgumentParser(description="Grade knees. For research, not for diagnosis.")
    parser.add_argument("folder", type=Path, help="of radiographs, or of MRI exams")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new CSV file")
    parser.add_argument("--side", type=str.upper, choices="LR", help="of single knees")
    arguments = parser.parse_args()
    try:
        rows = write_grades(package, arguments.folder, arguments.output, arguments.side)
    except (KneemlError, OSError) as error:
        sys.exit(f"Error: {error}")
    statuses = [row["status"] for row in rows]
    print(f"{statuses.count('ok')} scored, {statuses.count('refused')} refused.", file=sys.stderr)
    if "error" in statuses or "ok" not in statuses:
        sys.exit(f"Error: cases got no answer. See the column `reason` in {arguments.output}.")


def write_grades(package: Path, folder: Path, output: Path, side: str | None) -> list[Row]:
    if not folder.is_dir():
        raise KneemlError(f"{folder} is no folder. Check the path.")
    if output.suffix.lower() != ".csv" or os.path.lexists(output):
        raise KneemlError(f"{output} exists, or does not end in .csv. Name a new CSV file.")
    bundle = Bundle.load(package / BUNDLE)
    if bundle.settings.code != hash_code():
        raise has_changed(package)
    predictor = Predictor(bundle, threads=1)
    cases, refusals = _find_cases(predictor, folder)
    table = Table(predictor.settings, predictor.columns)

    def score(source: str) -> list[Row]:
        case = Case({})
        try:
            contents = Contents({name: read_content(path) for name, path in cases[source].items()})
            case = Case(contents, {"side": side} if side else {}, source)
            if source in refusals:
                raise Refusal(refusals[source])
        except Refusal as refusal:
            return table.rows(case, [predictor.refuse(source, str(refusal))])
        return table.rows(case, predictor.predict(case))

    # It is made before the long work, and for its owner alone, since it names patients.
    output.touch(0o600, exist_ok=False)
    try:
        scored: list[Row] = []
        with (
            ThreadPoolExecutor(cores()) as pool,
            progress_bar("Scoring", len(cases), "case") as bar,
        ):
            for of_case in pool.map(score, cases):
                scored += of_case
                bar.update()
        rows = list(table.finish(lambda: scored))
        output.write_bytes("".join(csv_parts(table.columns, rows)).encode())
    except BaseException:
        output.unlink()
        raise
    return rows


def _find_cases(predictor: Predictor, folder: Path) -> tuple[dict[str, Files], dict[str, str]]:
    """By source, each case's files, and the reason for any that gets no answer."""
    # Each task needs libraries that the other does not.
    if predictor.settings.task == "xray":
        from ..runtime.xray.files import image_files
        from ..runtime.xray.repeats import repeat_reasons

        films = image_files(folder)
        cases, refusals = {str(film): {"image": film} for film in films}, repeat_reasons(films)
    else:
        from ..runtime.mri.folders import exams_in

        cases, refusals = {}, {}
        for exam in exams_in(folder, predictor.preprocessor.inputs(predictor.settings.preprocess)):
            source = str(exam.pop("case"))
            cases[source] = {column.removeprefix("file_"): path for column, path in exam.items()}
    if not cases:
        raise KneemlError(f"{folder} holds nothing that this model reads. Check the path.")
    _note_unused(folder, list(cases.values()))
    return cases, refusals


def _note_unused(folder: Path, cases: Sequence[Files]) -> None:
    used = {path for files in cases for path in files.values()}
    if count := sum(used.isdisjoint([path, *path.parents]) for path in list_files(folder)):
        noun, verb = ("file", "is") if count == 1 else ("files", "are")
        print(f"{count} {noun} {verb} not part of a case, and {verb} not used.", file=sys.stderr)
