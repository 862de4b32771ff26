"""What a model must pass to become champion. It sees validation data only."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.findings import labelled
from kneeml.errors import KneemlError
from kneeml.evaluation import gate_rules as rules
from kneeml.evaluation.gate_rules import Verdict
from kneeml.evaluation.metrics import every_class
from kneeml.evaluation.predictions import Predictions
from kneeml.prediction.packages import is_intact, settings_of
from kneeml.prediction.provenance import Reference, can_be_judged, input_keys, with_held_out
from kneeml.prediction.scoring import scores_of
from kneeml.registry.packaging.isolated import score_alone
from kneeml.registry.packaging.stability import measure_stability
from kneeml.workspace.params.schema import Gate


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
    verdicts["answers"] = rules.judge_refusals(cases, scores_of(answers).isna(), params)
    predictions, findings = _predictions(package, cases, answers)
    verdicts["sample"] = rules.judge_sample(predictions, params)
    verdicts["floor"] = rules.judge_floor(predictions, params)
    if predictions.has_two_classes:
        measured = measure_stability(package, scored := predictions.cases)
        sided = replace(predictions, cases=scored.assign(side=answers.get("side")))
        from_arrays = input_keys(scored).map(Reference.load(package).probabilities)
        verdicts |= {
            "preprocessing": rules.judge_preprocessing(answers["probability"], from_arrays),
            "calibration": rules.judge_calibration(predictions, params),
            "subgroups": rules.judge_subgroups(sided, params),
            "stability": rules.judge_stability(measured, params),
            "latency": rules.judge_latency(measured, params),
        }
        verdicts["champion"], rivals = _against_champion(package, champion, predictions, params)
        for label, finding in findings.items():
            verdicts[label] = _judge_finding(finding, rivals.get(label), params)
    return verdicts


def works(verdicts: dict[str, Verdict]) -> bool:
    """Whether the model may carry an alias at all: it is whole, and answers for two classes."""
    return "champion" in verdicts


def _predictions(
    package: Path, cases: pd.DataFrame, answers: pd.DataFrame
) -> tuple[Predictions, dict[str, Predictions]]:
    """Of the cases that it answered: for its first label, and for each further one."""
    settings, scores = settings_of(package), with_held_out(package, cases, scores_of(answers))
    scored, findings = cases[scores.notna()], {}
    for target in settings.targets[1:]:
        known, classes = labelled(scored, target.name), target.class_names
        y_prob = every_class(answers.loc[known.index, f"{target.name}_probability"])
        findings[target.name] = Predictions.decided(known, classes, y_prob, target.calibration)
    y_prob, classes = every_class(scores.dropna()), settings.target.class_names
    return Predictions.decided(scored, classes, y_prob, settings.target.calibration), findings


def _judge_finding(challenger: Predictions, champion: Predictions | None, params: Gate) -> Verdict:
    """A further label meets the same sample, floor, calibration and champion as the first."""
    if not len(challenger):
        return Verdict(True, "these cases have no such label, so it was not checked", warns=True)
    parts = [rules.judge_sample(challenger, params), rules.judge_floor(challenger, params)]
    if challenger.has_two_classes:
        parts.append(rules.judge_calibration(challenger, params))
    if champion is not None:
        parts.append(rules.judge_pairs(challenger, champion, params))
    failed = [part for part in parts if not part.passed]
    return Verdict(not failed, ". ".join(part.detail for part in failed or parts[1:]))


def _against_champion(
    package: Path, champion: Path | None, challenger: Predictions, params: Gate
) -> tuple[Verdict, dict[str, Predictions]]:
    """Also the champion's predictions for its further labels."""
    try:
        if verdict := _without_scoring(package, champion):
            return verdict, {}
        assert champion
        unseen = challenger.subset(can_be_judged(champion, challenger.cases))
        if not len(unseen):
            return rules.judge_pairs(challenger, unseen, params), {}
        cases = unseen.cases
        rival, findings = _predictions(champion, cases, score_alone(champion, cases))
    except (KneemlError, OSError, ValueError) as error:
        detail = f"the champion is broken ({error}). Restore it, or use `kneeml promote --force`"
        return Verdict(False, detail, final=False), {}
    return rules.judge_pairs(challenger, rival, params), findings


def _without_scoring(package: Path, champion: Path | None) -> Verdict | None:
    if champion is None:
        return Verdict(True, "there is no champion yet")
    new, old = settings_of(package), settings_of(champion)
    if old.phantom and not new.phantom:
        return Verdict(True, "a model of real data replaces one of phantoms")
    if new.phantom and not old.phantom:
        return Verdict(False, "a model of phantoms never replaces one of real data")
    if (new.task, new.target.name, new.target.classes) != (
        old.task,
        old.target.name,
        old.target.classes,
    ):
        return Verdict(False, "the champion has other classes; use another name for this one")
    if lost := " and ".join(sorted({t.name for t in old.targets} - {t.name for t in new.targets})):
        return Verdict(
            False, f"the champion also answers for {lost}; use another name for this one"
        )
    return None
