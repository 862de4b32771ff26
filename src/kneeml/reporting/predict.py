"""`kneeml predict`: from files to a table, and a page of pictures."""

from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import to_csv
from kneeml.errors import LOG, KneemlError
from kneeml.outputs import writing_file
from kneeml.prediction.inputs import cases_of
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import score_batch
from kneeml.reporting import gallery
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.workspace.params.schema import AS_IT_IS, Selection

ANSWERS_HEADER = rb"source,status,reason,prediction,[^\n]*,(y2|weight_[\w-]+)\n"


def predict_files(
    name: str,
    package: Path,
    paths: list[Path],
    side: str | None,
    output: Path | None,
    page: Path | None,
    select: Selection = AS_IT_IS,
) -> pd.DataFrame:
    """Without an `output`, the table is printed."""
    if output and page and output.resolve() == page.resolve():
        raise KneemlError(f"{page} is named for both the table and the page. Give two names.")
    faults: list[Exception] = []

    def draw(case: Case, answers: list[Answer]) -> str:
        try:
            return gallery.card(case, answers)
        except Exception as error:  # It is raised once the table is safe.
            faults[:] = faults or [error]
            return ""

    is_saved = False
    try:
        # Both places are checked before any long work, and the table is finished first.
        with writing_file(page, inputs=paths) if page else nullcontext() as pictures:
            with writing_file(output, ANSWERS_HEADER, paths) if output else nullcontext() as table:
                predictor = load_predictor(package)
                cases = cases_of(predictor.settings, paths, side, select)
                answers, cards = score_batch(package, predictor, cases, draw if page else None)
                if table:
                    table.write_bytes(to_csv(answers).encode())
                else:
                    print(to_csv(answers), end="", flush=True)
            is_saved = True
            if faults:
                raise faults[0]
            if pictures:
                gallery.write_gallery(pictures, name, predictor.settings, answers, cards)
    except Exception:
        if is_saved and output:
            LOG.warning("%s was not written. The answers are kept in %s.", page, output)
        raise
    return answers
