"""A hospital's labelled cases, as a model sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.data.cohort import folds
from kneeml.data.exclusions import NOT_BLIND, REFUSED, SEEN, leave_out
from kneeml.data.external import read_external
from kneeml.data.manifest import used
from kneeml.data.readers.source import Source
from kneeml.data.readings import is_blind
from kneeml.errors import KneemlError
from kneeml.evaluation.intervals import Floats
from kneeml.evaluation.predictions import Predictions
from kneeml.pipeline.adaptation.near_copies import COPIES, with_copies_joined
from kneeml.prediction.packages import open_bundle
from kneeml.prediction.provenance import can_be_judged, input_keys, unknown_people, was_trained_on
from kneeml.prediction.reference import Reference
from kneeml.prediction.scoring import answer_all, as_table, one_per_case, two_knee_notes
from kneeml.runtime.answer import Answer
from kneeml.runtime.errors import Notice
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import FORMAT, Settings
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Selection

FOLDS, MIN_CASES, MAX_CASES = 5, 30, 10_000
Chosen = NDArray[np.bool_]


@dataclass(frozen=True)
class Local:
    package: Path
    settings: Settings
    manifest: pd.DataFrame
    """Every file, with the reason for any that is left out."""
    cases: pd.DataFrame
    """Those in use, with their `truth`, `fold` and `row` of the arrays."""
    arrays: Arrays
    logits: Floats
    """The network's, up to a constant for each case."""
    y_prob: Floats
    """What the model gave without knowing these labels."""
    source: Source
    cautions: list[str]
    answers: Sequence[Answer] = ()
    """The model's for each case, for their sides and warnings."""

    @property
    def truth(self) -> NDArray[np.int64]:
        return self.cases["truth"].to_numpy()

    @property
    def people(self) -> NDArray[np.str_]:
        return self.cases["person"].to_numpy(str)

    @property
    def fold(self) -> NDArray[np.int64]:
        return self.cases["fold"].to_numpy()

    @property
    def blind(self) -> Chosen:
        """Only these labels count in a figure or a choice. The others are just learnt from."""
        return is_blind(self.cases).to_numpy(bool)

    @cached_property
    def before(self) -> Predictions:
        target = self.settings.target
        return Predictions.decided(self.cases, target.class_names, self.y_prob, target.calibration)

    def held_out(self, of_fold: Callable[[Chosen, int], NDArray[Any]]) -> NDArray[Any]:
        """Puts what is found for each fold's cases back into the order of the cases."""
        parts = [of_fold(self.fold == number, number) for number in range(FOLDS)]
        return np.concatenate(parts)[np.argsort(np.argsort(self.fold, kind="stable"))]


def read_local(
    workspace: Workspace,
    package: Path,
    place: Path,
    shown: Path,
    select: Selection,
    scratch: Path,
    will_learn: bool,
    only_blind: bool,
) -> Local:
    """It is preprocessed by today's code, which the new version will carry."""
    settings = (bundle := open_bundle(package)).settings
    predictor = Predictor(replace(bundle, settings=replace(settings, format=FORMAT)), 1)
    manifest, source, cautions = read_external(
        workspace, place, shown, settings, select, only_blind
    )
    cautions += unknown_people(workspace, package)
    cases = used(manifest)
    if len(cases) > MAX_CASES:
        raise KneemlError(
            f"{shown} has over {MAX_CASES} cases. Train on them with `start_from` in params.yaml."
        )
    seen = was_trained_on(package, cases) if will_learn else ~can_be_judged(package, cases)
    reason = Notice(SEEN, "the model was trained on its image or person")
    leave_out(manifest, seen.index[seen], reason)

    cases = used(manifest)
    _require_enough(cases, manifest, shown)
    each = answer_all(predictor, cases, lambda _, answers: answers)
    table = one_per_case(as_table(predictor, cases, each))
    cautions += two_knee_notes(table)
    refused = table["status"] != "ok"
    leave_out(manifest, refused.index[refused], REFUSED, table["reason"][refused])
    answers = [knees[0] for knees in compress(each, ~refused)]

    cases = used(manifest).reset_index(drop=True)
    _require_enough(cases, manifest, shown)
    crops = np.stack([answer.array for answer in answers if answer.array is not None])
    np.save(file := scratch / "arrays.npy", crops)
    cases = cases.assign(row=cases.index)
    if settings.task == "xray":
        cases["person"] = with_copies_joined(cases["person"], crops)
    # Blind labels are dealt out first, so that each fold has its share of them.
    cases["fold"] = folds(cases.assign(truth=cases["truth"] + 100 * is_blind(cases)), FOLDS)
    _require_folds(cases[is_blind(cases)], shown)
    cautions += _cautions(cases, settings.target.class_names)
    today = np.array([list(answer.probabilities.values()) for answer in answers])
    calibration, stored = settings.target.calibration, Reference.load(package).held_out
    logits = (np.log(today.clip(1e-300)) - calibration.biases) / calibration.scale
    # A model that was adapted on these cases has held-out answers for them.
    y_prob = np.array(list(map(stored.get, input_keys(cases), today)))
    arrays, kept = Arrays(file), [replace(answer, array=None) for answer in answers]
    return Local(package, settings, manifest, cases, arrays, logits, y_prob, source, cautions, kept)


def _cautions(cases: pd.DataFrame, classes: list[str]) -> list[str]:
    cautions, blind = [], cases[is_blind(cases)]
    if joined := cases["person"].str.startswith(COPIES).sum():
        cautions.append(
            f"{joined} cases were grouped, since some of their images look like copies of one "
            "another. Each group was kept in one fold, and has a number in the near_copies column "
            "of predictions.csv."
        )
    if len(blind) < len(cases):
        cautions.append(
            f"{len(cases) - len(blind)} cases were {NOT_BLIND}. A new head and fine-tuning learn "
            f"from them, but all figures and choices rest on the {len(blind)} blind labels."
        )
    if missing := [name for n, name in enumerate(classes) if n not in set(blind["truth"])]:
        cautions.append(
            f"No case that counts is {' or '.join(missing)}, so nothing here shows how well that "
            "is found."
        )
    return cautions


def _require_enough(cases: pd.DataFrame, manifest: pd.DataFrame, shown: Path) -> None:
    if (blind := is_blind(cases).sum()) >= MIN_CASES:
        return
    reasons = manifest.loc[
        ~manifest["reason_code"].isin(["", NOT_BLIND.code]), "reason"
    ].value_counts()
    why = "".join(f" Left out, {reason}: {count}." for reason, count in reasons.head(3).items())
    if not_blind := len(cases) - blind + (manifest["reason_code"] == NOT_BLIND.code).sum():
        raise KneemlError(
            f"{shown} has {blind} blind labels that can be used, and adapting needs {MIN_CASES}. "
            f"Another {not_blind} cases were {NOT_BLIND}, so they cannot measure a model.{why} "
            f"Grade {MIN_CASES - blind} or more new cases blind in `kneeml review`, and export "
            "again."
        )
    raise KneemlError(
        f"{shown} has {blind} labelled cases that can be used, and adapting needs {MIN_CASES}."
        f"{why} Label more."
    )


def _require_folds(cases: pd.DataFrame, shown: Path) -> None:
    rests = [cases[cases["fold"] != number] for number in range(FOLDS)]
    if cases["person"].nunique() < 2 * FOLDS or min(r["truth"].nunique() for r in rests) < 2:
        raise KneemlError(
            f"{shown} needs blind labels of {2 * FOLDS} people or more, and of two classes with "
            "several people each. Label more."
        )
