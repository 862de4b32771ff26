"""What a model must pass to become champion. It sees validation data only."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import auc, auc_difference, estimate, resample
from kneeml.params.schema import Gate
from kneeml.registry.contents import KNEE, compute_id, stated_id, was_trained_on
from kneeml.registry.isolated import score_alone
from kneeml.registry.scoring import scores_of
from kneeml.serving.settings import Settings

# A two-sided 90% interval starts at the one-sided 95% bound.
CONFIDENCE = 0.9


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str
    final: bool = True
    """False when a model failed to run, which can be the machine's fault and is tried again."""

    def __str__(self) -> str:
        return f"{'passed' if self.passed else 'failed'}: {self.detail}"


def run_gate(
    package: Path, champion: Path | None, cases: pd.DataFrame, params: Gate
) -> dict[str, Verdict]:
    """Verdicts by check. Those that a failure makes meaningless are not run."""
    if compute_id(package) != stated_id(package):
        return {"intact": Verdict(False, "its files have changed since it was packaged", False)}
    verdicts = {"intact": Verdict(True, "its files match its id")}
    try:
        scores = scores_of(score_alone(package, cases))
    except KneemlError as error:
        return verdicts | {"answers": Verdict(False, str(error), final=False)}
    refused = scores.isna()
    verdicts["answers"] = Verdict(
        bool(refused.mean() <= params.max_refused),
        f"it refused {refused.sum()} of {len(cases)} validation cases in a fresh process, "
        f"and may refuse {params.max_refused:.1%}",
    )
    scored = cases.assign(challenger=scores)[~refused]
    verdicts["floor"] = judge_floor(scored, params)
    verdicts["champion"] = _against_champion(package, champion, scored, params)
    return verdicts


def judge_floor(cases: pd.DataFrame, params: Gate) -> Verdict:
    if _lacks_a_class(cases):
        return Verdict(False, "the AUC is undefined: it answered for no case of a class")
    found = estimate(auc(cases["truth"], cases["challenger"], resample(cases["person"])))
    detail = f"validation AUC {found}; the floor is {params.min_auc}"
    return Verdict(found.value >= params.min_auc, detail)


def judge_pairs(cases: pd.DataFrame, params: Gate) -> Verdict:
    """`cases` has both models' probabilities, as `challenger` and `champion`."""
    if _lacks_a_class(cases):
        return Verdict(
            False,
            "no fair comparison: the champion trained on, or refused, every validation case of "
            "a class. Register this model under another name",
        )
    difference = auc_difference(
        cases["truth"], cases["challenger"], cases["champion"], cases["person"], CONFIDENCE
    )
    return Verdict(
        difference.value >= 0 and difference.low > -params.margin,
        f"AUC {difference.value:+.4f} against the champion on {len(cases)} cases (it needs 0), "
        f"with a one-sided 95% bound of {difference.low:+.4f} (it needs over {-params.margin})",
    )


def _lacks_a_class(cases: pd.DataFrame) -> bool:
    return cases.empty or cases["truth"].nunique() < max(np.size(cases["challenger"].iloc[0]), 2)


def _against_champion(
    package: Path, champion: Path | None, cases: pd.DataFrame, params: Gate
) -> Verdict:
    if champion is None:
        return Verdict(True, "there is no champion yet")
    try:
        new, old = Settings.load(package / KNEE), Settings.load(champion / KNEE)
        if old.phantom and not new.phantom:
            return Verdict(True, "a model of real data replaces one of phantoms")
        if new.phantom and not old.phantom:
            return Verdict(False, "a model of phantoms never replaces one of real data")
        if (new.task, new.label, new.classes) != (old.task, old.label, old.classes):
            return Verdict(False, "the champion has other classes; use another name for this one")
        unseen = cases[~was_trained_on(champion, cases)]
        if len(unseen):
            unseen = unseen.assign(champion=scores_of(score_alone(champion, unseen)))
            unseen = unseen.dropna(subset="champion")
    except (KneemlError, OSError, ValueError) as error:
        detail = f"the champion is broken ({error}). Restore it, or remove its alias"
        return Verdict(False, detail, final=False)
    return judge_pairs(unseen, params)
