"""`kneeml predict`: from files to a table, and a page of pictures."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import to_csv
from kneeml.errors import KneemlError
from kneeml.outputs import writing_file
from kneeml.prediction.batches import score_batch
from kneeml.prediction.inputs import cases_of
from kneeml.prediction.packages import load_predictor
from kneeml.reporting import gallery

ANSWERS_HEADER = rb"source,status,reason,prediction,[^\n]*,(y2|weight_[\w-]+)\n"


def predict_files(
    name: str,
    package: Path,
    paths: list[Path],
    side: str | None,
    output: Path | None,
    page: Path | None,
) -> pd.DataFrame:
    """Without an `output`, the table is printed."""
    if output and page and output.resolve() == page.resolve():
        raise KneemlError(f"{page} is named for both the table and the page. Give two names.")
    with ExitStack() as stack:
        # Both places are checked before any long work.
        table = output and stack.enter_context(writing_file(output, ANSWERS_HEADER, paths))
        pictures = page and stack.enter_context(writing_file(page, inputs=paths))
        predictor = load_predictor(package)
        cases = cases_of(predictor.settings, paths, side)
        answers, cards = score_batch(package, predictor, cases, gallery.card if page else None)
        if pictures:
            gallery.write_gallery(pictures, name, predictor.settings, answers, cards)
        if table:
            table.write_bytes(to_csv(answers).encode())
        else:
            print(to_csv(answers), end="")
    return answers
