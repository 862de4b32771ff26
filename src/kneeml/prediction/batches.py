"""Scoring many cases into a study's table, so that a run which is killed goes on where it was."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from kneeml.data.rows import files_of
from kneeml.errors import LOG, KneemlError
from kneeml.evaluation.drift import image_statistics
from kneeml.prediction.answering import map_cases, read_and_answer
from kneeml.privacy import OWNER, restrict
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.hashing import hash_code
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.table import Row, Table
from kneeml.runtime.xray.repeats import repeat_reasons

Record = dict[str, Any]
"""All that is kept of a case: its `rows`, their `statistics`, and any `card` for a page."""
Draw = Callable[[Case, list[Answer]], Any]
"""It gives what JSON can hold, and None if it failed."""
_MARK = "# The answers so far of `kneeml predict`, which deletes this folder when it ends.\n*\n"


def record_of(table: Table, case: Case, answers: list[Answer]) -> Record:
    statistics = [image_statistics(knee.array) for knee in answers if knee.array is not None]
    return {"rows": table.rows(case, answers), "statistics": statistics}


class Batch:
    """Scored cases, with a file for each in a folder. It uses those that an earlier run left."""

    def __init__(
        self, predictor: Predictor, cases: Sequence[Row], folder: Path, draw: Draw | None = None
    ) -> None:
        self.table = Table(predictor.settings, predictor.columns)
        run = predictor.model_id, hash_code(), bool(draw)
        stamps = [_key(run, row, _file_states(row)) for row in cases]
        if (refusals := _load(repeats := folder / _key(stamps))) is None:
            films = [row.get("file_image", "") for row in cases]
            reasons = repeat_reasons(map(Path, filter(None, films)))
            repeats.write_text(json.dumps(refusals := [reasons.get(f, "") for f in films]), "utf-8")
        self._files = [folder / _key(*parts) for parts in zip(stamps, refusals, strict=True)]

        def score(row: Mapping[Any, str]) -> None:
            case, answers = read_and_answer(predictor, row)
            record = record_of(self.table, case, answers)
            record["card"] = draw(case, answers) if draw else ""
            is_whole = answers[0].status != "error" and record["card"] is not None
            # What could not be read, scored or drawn is tried again by the next run.
            record["is_final"] = is_whole and bool(case.files)
            Path(row["record"]).write_text(json.dumps(record), "utf-8")

        by_file = {
            file: row | {"refusal": refusal, "record": str(file)}
            for file, row, refusal in zip(self._files, cases, refusals, strict=True)
        }
        waiting = [row for file, row in by_file.items() if not (_load(file) or {}).get("is_final")]
        if done := len(by_file) - len(waiting):
            LOG.warning("Going on with a run that had scored %d of %d cases.", done, len(by_file))
        map_cases(score, waiting)

    def records(self) -> Iterator[Record]:
        return map(self.record, range(len(self._files)))

    def record(self, number: int) -> Record:
        return dict(json.loads(self._files[number].read_bytes()))

    def rows(self) -> Iterator[Row]:
        return self.table.finish(lambda: (row for one in self.records() for row in one["rows"]))


@contextmanager
def progress_folder(output: Path | None) -> Iterator[Path]:
    """Its owner's alone. Beside an output, it stays until a run has ended well."""
    if output is None:
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    output = output.resolve()
    mark = (folder := output.with_name(f".{output.name}.resume")) / ".gitignore"
    with suppress(FileExistsError):
        folder.mkdir(OWNER)
    is_marked = mark.is_file() and mark.read_bytes() == _MARK.encode()
    if folder.is_symlink() or not folder.is_dir() or not (is_marked or not any(folder.iterdir())):
        raise KneemlError(f"{folder} is where kneeml keeps a run's progress. Move it away.")
    restrict(folder, OWNER)
    if not is_marked:
        mark.write_bytes(_MARK.encode())
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise KneemlError(f"Another run is writing {output}. Wait, or name another file.") from None
    with lock:
        yield folder
    # The mark goes last, so that a kill leaves nothing that Git would take.
    for record in folder.glob("[!.]*"):
        record.unlink()
    shutil.rmtree(folder)


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _file_states(row: Mapping[Any, str]) -> list[tuple[object, ...]]:
    """They change when a case's files do. A copy can keep a file's mtime, but not its ctime."""
    states: list[tuple[object, ...]] = []
    for path in map(Path, files_of(row).values()):
        with suppress(OSError):  # Scoring names the cause.
            for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
                stat = file.stat()
                states.append((file.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return states


def _load(file: Path) -> Any:
    """None if it was never written, or a kill cut it short."""
    with suppress(FileNotFoundError, ValueError):
        return json.loads(file.read_bytes())
    return None
