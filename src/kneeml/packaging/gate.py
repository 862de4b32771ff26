"""What a model must pass to become champion. It sees validation data only."""

from pathlib import Path

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.evaluation import gate_rules as rules
from kneeml.evaluation.gate_rules import Verdict
from kneeml.packaging.isolated import score_alone
from kneeml.packaging.stability import measure_stability
from kneeml.params.schema import Gate
from kneeml.prediction.packages import is_intact, settings_of
from kneeml.prediction.provenance import Reference, can_be_judged, input_keys, with_held_out
from kneeml.prediction.scoring import scores_of


def run_gate(
    package: Path, champion: Path | None, cases: pd.DataFrame, params: Gate
) -> dict[str, Verdict]:
    """Verdicts by check. Those that a failure makes meaningless are not run."""
    if not is_intact(package):
        return {"intact": Verdict(False, "its files have changed since it was packaged", False)}
    verdicts = {"intact": Verdict(True, "its files match its id")}
    if (cases := cases[can_be_judged(package, cases)]).empty:
        raise KneemlError("This version trained on all of today's validation people. Add others.")
    try:
        answers = score_alone(package, cases)
    except KneemlError as error:
        return verdicts | {"loads": Verdict(False, str(error), final=False)}
    verdicts["loads"] = Verdict(True, "in a process that can import neither kneeml nor torch")
    refused = (scores := scores_of(answers)).isna()
    verdicts["answers"] = rules.judge_refusals(cases, refused, params)
    scored = cases.assign(challenger=with_held_out(package, cases, scores))[~refused]
    verdicts["sample"] = rules.judge_sample(scored, params)
    verdicts["floor"] = rules.judge_floor(scored, params)
    if not rules.lacks_a_class(scored):
        measured = measure_stability(package, scored)
        from_arrays = input_keys(scored).map(Reference.load(package).probabilities)
        verdicts |= {
            "preprocessing": rules.judge_preprocessing(answers["probability"], from_arrays),
            "calibration": rules.judge_calibration(scored, params),
            "subgroups": rules.judge_subgroups(scored.assign(side=answers.get("side")), params),
            "stability": rules.judge_stability(measured, params),
            "latency": rules.judge_latency(measured, params),
            "champion": _against_champion(package, champion, scored, params),
        }
    return verdicts


def works(verdicts: dict[str, Verdict]) -> bool:
    """Whether the model may carry an alias at all: it is whole, and answers for two classes."""
    return "champion" in verdicts


def _against_champion(
    package: Path, champion: Path | None, cases: pd.DataFrame, params: Gate
) -> Verdict:
    if champion is None:
        return Verdict(True, "there is no champion yet")
    try:
        new, old = settings_of(package), settings_of(champion)
        if old.phantom and not new.phantom:
            return Verdict(True, "a model of real data replaces one of phantoms")
        if new.phantom and not old.phantom:
            return Verdict(False, "a model of phantoms never replaces one of real data")
        if (new.task, new.label, new.classes) != (old.task, old.label, old.classes):
            return Verdict(False, "the champion has other classes; use another name for this one")
        unseen = cases[can_be_judged(champion, cases)]
        if len(unseen):
            scores = scores_of(score_alone(champion, unseen))
            unseen = unseen.assign(champion=with_held_out(champion, unseen, scores))
            unseen = unseen.dropna(subset="champion")
    except (KneemlError, OSError, ValueError) as error:
        detail = f"the champion is broken ({error}). Restore it, or use `kneeml promote --force`"
        return Verdict(False, detail, final=False)
    return rules.judge_pairs(unseen, params)
