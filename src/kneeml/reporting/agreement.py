"""Agreement among readers and with a model, as a page and as a table. It needs no plots.

Another page shows it with `{% include "agreement_section.html" %}`, given `agreements`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneeml.core.target import Target
from kneeml.data.readings import of_main_target, readings_in
from kneeml.evaluation.agreement import CALLS, READINGS, Agreement, measure_agreement
from kneeml.evaluation.predictions import Predictions
from kneeml.files import write_whole
from kneeml.reporting.templates import _ENVIRONMENT
from kneeml.runtime.csv_table import csv_parts

AGREEMENT = "agreement.csv"
_COLUMNS = [
    *("target", "endpoint", "comparison", "first", "second", "cases", "people", "figure"),
    *("first_class", "second_class", "value", "low", "high", "note"),
]


def write_agreement(
    folder: Path, answers: Sequence[tuple[Target, Predictions]], unit: str
) -> list[Agreement]:
    """For a report, if its cases have several readers. The main target comes first."""
    readings, calls = [], []
    for number, (target, predictions) in enumerate(answers):
        cases = zip(predictions.people, readings_in(predictions.cases), strict=True)
        for knee, (person, given) in enumerate(cases):
            calls.append((knee, target.name, predictions.classes[predictions.y_pred[knee]]))
            further = [one for one in given if one.target == target.name]
            readings += [
                (knee, person, target.name, one.reader, one.kind, one.blind, one.grade)
                for one in (further if number else of_main_target(given, target.name))
            ]
    tables = pd.DataFrame(readings, columns=READINGS), pd.DataFrame(calls, columns=CALLS)
    if agreements := measure_agreement(*tables, [target for target, _ in answers], unit):
        write_whole(folder / AGREEMENT, agreement_csv(agreements))
    return agreements


def agreement_page(agreements: Sequence[Agreement], model: str, phantom: bool = False) -> str:
    """It needs no other file, and has no script."""
    template = _ENVIRONMENT.get_template("agreement.html")
    return template.render(agreements=agreements, model=model, phantom=phantom)


def agreement_csv(agreements: Sequence[Agreement]) -> str:
    """A row for each figure, and for each cell of each confusion table."""
    rows = (
        dict.fromkeys(_COLUMNS) | {"target": each.target, "endpoint": each.endpoint} | row
        for each in agreements
        for row in _rows(each)
    )
    return "".join(csv_parts(_COLUMNS, rows))


def _rows(agreement: Agreement) -> Iterator[dict[str, Any]]:
    kappa, classes = agreement.kappa_name.replace(" ", "_"), agreement.classes

    def counts(cases: int, people: int) -> dict[str, Any]:
        return {"cases": cases, "people": people if agreement.is_named else None}

    if closeness := agreement.closeness:
        about = counts(closeness.knees, closeness.people) | {"figure": kappa}
        yield about | {"comparison": "mean_model", **asdict(closeness.with_model)}
        yield about | {"comparison": "mean_between", **asdict(closeness.among_readers)}
        yield about | {"comparison": "difference", **asdict(closeness.difference)}
    for pair in agreement.pairs:
        about = {"comparison": pair.comparison, "first": pair.first, "second": pair.second}
        about |= counts(len(pair.table), pair.people)
        if pair.comparison == "consensus" and agreement.undecided:
            undecided = f"{agreement.undecided} {agreement.unit}"
            about["note"] = f"the readers' median on {undecided} with no consensus"
        estimate = asdict(pair.kappa) if pair.kappa else {"note": pair.why_no_kappa}
        yield about | {"figure": kappa, **estimate}
        yield about | {"figure": "same_class", **asdict(pair.same)}
        for (row, column), count in np.ndenumerate(pair.table.confusion):
            cell = {"first_class": classes[row], "second_class": classes[column]}
            yield about | {"figure": "count", **cell, "value": int(count), "note": None}
