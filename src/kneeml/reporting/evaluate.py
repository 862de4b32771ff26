"""`kneeml evaluate`: a model as it is, on a labelled set from elsewhere."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.cohort import folds
from kneeml.data.external import read_external, unpacked
from kneeml.data.manifest import used, write_csv
from kneeml.data.summary import left_out, nameless
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import TITLES
from kneeml.evaluation.threshold import refit_threshold
from kneeml.files import write_whole
from kneeml.outputs import Kind, writing_folder
from kneeml.params.schema import AS_IT_IS, Gate, Selection
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.provenance import Reference, was_trained_on
from kneeml.prediction.scoring import answer, score, worst_per_case
from kneeml.reporting.insight import look_into
from kneeml.reporting.page import write_page
from kneeml.reporting.results import Results
from kneeml.runtime.predictor import Predictor
from kneeml.training.weights import Trained

TRAINED_ON, CALIBRATED_ON = "its image or person was in training", "its image was in validation"
EVALUATION = Kind(
    "evaluate",
    files=("metrics.json", "report.html", "predictions.csv", "manifest.csv"),
    opening=rb'\{\s*"model_id".*"overlap"',
    needs_own_folder=True,
)


def evaluate(
    name: str, package: Path, path: Path, folder: Path, select: Selection = AS_IT_IS
) -> list[str]:
    with TemporaryDirectory() as scratch:
        place = unpacked(path, Path(scratch))
        with writing_folder(folder, EVALUATION, [path]) as draft:
            lines = _write(name, package, place, path, draft, select)
    return [*lines, f"See {folder / 'report.html'}"]


def _write(
    name: str, package: Path, place: Path, shown: Path, folder: Path, select: Selection
) -> list[str]:
    settings = settings_of(package)
    manifest, source, cautions = read_external(place, shown, settings, select)
    overlap = _overlap(package, used(manifest))
    manifest.loc[overlap.index, "reason"] = overlap
    if len(overlap):
        cautions.insert(
            0,
            f"{len(overlap)} cases overlap with the model's own data, and are left out. If their "
            "people only share an id with ours by chance, give those ids a prefix.",
        )
    cases, classes = used(manifest), list(settings.classes)
    missing = [c for number, c in enumerate(classes) if number not in set(cases["truth"])]
    if len(classes) - len(missing) < 2:
        raise KneemlError(" ".join([f"{shown} has no case of {missing[0]}. Add some.", *cautions]))
    cautions += [f"No case is {absent}, so the figures leave it out." for absent in missing]

    answers = score(predictor := load_predictor(package), cases)
    if pairs := answers.index.duplicated().sum():
        cautions.append(f"Images with two knees and one label count as their worse knee: {pairs}.")
    results = Results(cases, worst_per_case(answers, classes), classes)
    refit = None
    if results.threshold is not None:
        fold = folds(cases[results.scored], 5).to_numpy()
        refit = refit_threshold(results.truth, results.scores, results.people, fold)
    insight = None
    if trained := Trained.find(package):
        insight = look_into(trained.restore(), results, _arrays(predictor, results))

    unit, figures = task_named(settings.task).conventions.UNIT, results.figures()
    write_page(
        folder,
        "evaluate.html",
        results,
        insight,
        Gate().subgroups,
        {},
        name=name,
        heading="Results on an outside set",
        origin=shown.resolve().name,
        unit=unit,
        published={},
        published_note="",
        cautions=cautions,
        refit=refit,
        layout=source.layout,
        nameless=nameless(cases),
        left_out=left_out(manifest) | {f"refused: {k}": n for k, n in results.refusals.items()},
    )
    write_csv(results.predictions(), folder / "predictions.csv")
    write_csv(manifest[["case", "person", "reason"]], folder / "manifest.csv")
    summary = {"model_id": results.model_id, "phantom": results.phantom, "overlap": len(overlap)}
    summary |= {"refitted_threshold": refit and refit.threshold, **figures, "cautions": cautions}
    write_whole(folder / "metrics.json", json.dumps(summary, indent=2))
    lines = [
        *source.reading,
        *(f"Left out, {kind}: {count}" for kind, count in left_out(manifest).items()),
        f"{figures['cases']} {unit} scored and {figures['refused']} refused, with 95% intervals:",
    ]
    lines += [f"  {TITLES[key]:<24}{found}" for key, found in results.estimates.items()]
    if results.phantom:
        lines.append("The model was trained on PHANTOMS.")
    return lines + cautions


def _overlap(package: Path, cases: pd.DataFrame) -> "pd.Series[str]":
    validated = {key.split()[0] for key in Reference.load(package).probabilities}
    reasons = pd.Series("", cases.index).mask(cases["digest"].isin(validated), CALIBRATED_ON)
    reasons = reasons.mask(was_trained_on(package, cases), TRAINED_ON)
    return reasons[reasons != ""]


def _arrays(predictor: Predictor, results: Results) -> Iterator[NDArray[np.uint8]]:
    sides = results.answers.reindex(columns=["side"]).fillna("")["side"][results.scored]
    for case, side in zip(results.cases[results.scored].to_dict("records"), sides, strict=True):
        for found in answer(predictor, case):
            if found.array is not None and (found.side or "") == side:
                yield found.array
