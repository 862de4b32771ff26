"""`kneeml predict`: from files to a table, and a page of pictures."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kneeml.data.rows import files_of
from kneeml.errors import LOG, KneemlError
from kneeml.outputs import writing_file
from kneeml.prediction.batches import Batch, progress_folder
from kneeml.prediction.drift import warn_if_unlike
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.places import cases_at, with_side
from kneeml.reporting.table_files import write_table
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.csv_table import csv_parts
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.table import Row

if TYPE_CHECKING:
    from kneeml.workspace.params.schema import Selection

ANSWERS_HEADER = rb"source,status,reason,prediction,[^\n]*,(y2|weight_[\w-]+)\n"
OUTCOME = ["status", "reason", "prediction", "use"]


def predict_files(
    name: str,
    package: Path,
    paths: list[Path],
    side: str | None,
    output: Path | None,
    page: Path | None,
    select: "Selection | None" = None,
    loading: Callable[[], Predictor] | None = None,
) -> dict[str, list[Any]]:
    """Gives the columns in `OUTCOME`. Without an `output`, the table is printed.

    `loading` gives the package's predictor, if its loading has begun.
    """
    if output and page and output.resolve() == page.resolve():
        raise KneemlError(f"{page} is named for both the table and the page. Give two names.")
    if page:  # Templates are slow to load.
        from kneeml.prediction.track_record import track_record
        from kneeml.reporting import gallery
    cases = with_side(cases_at(settings_of(package), paths, select), side)
    predictor = loading() if loading else load_predictor(package)
    # A table of cases may be more open than the films, whose headers name the patients.
    inputs = [*paths, *(Path(file) for row in cases for file in files_of(row).values())]
    faults: list[Exception] = []
    outcome: dict[str, list[Any]] = {name: [] for name in OUTCOME}

    def draw(case: Case, answers: list[Answer]) -> "gallery.Card | None":
        try:
            return gallery.card(case, answers)
        except Exception as error:  # It is raised once the table is safe.
            faults[:] = faults or [error]
            return None

    def rows() -> Iterator[Row]:
        for row in batch.rows():
            for column, cells in outcome.items():
                cells.append(row.get(column))
            yield row

    with ExitStack() as progress, ExitStack() as page_draft, ExitStack() as table_draft:
        # Both places are checked before any long work, and the table is finished first.
        pictures = page and page_draft.enter_context(writing_file(page, inputs=inputs))
        table = output and table_draft.enter_context(writing_file(output, ANSWERS_HEADER, inputs))
        folder = progress.enter_context(progress_folder(output or page))
        batch = Batch(predictor, cases, folder, draw if page else None)
        images = [knee for record in batch.records() for knee in record["statistics"]]
        warn_if_unlike(package, images)
        if table:
            write_table(table, batch.table.columns, rows())
        else:
            for part in csv_parts(batch.table.columns, rows()):
                print(part, end="", flush=True)
        table_draft.close()
        try:
            if faults:
                raise faults[0]
            if pictures:
                shown = track_record(package, images)
                gallery.write_gallery(pictures, name, predictor, batch, outcome, shown)
            page_draft.close()
        except Exception:
            if output:
                LOG.warning("%s was not written. The answers are kept in %s.", page, output)
            raise
    return outcome
