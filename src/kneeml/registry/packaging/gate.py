"""What a model must pass to become champion. It sees validation data only."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import labelled
from kneeml.errors import KneemlError
from kneeml.evaluation import adapted_gate
from kneeml.evaluation import gate_rules as rules
from kneeml.evaluation.adapted_gate import AgainstParent
from kneeml.evaluation.gate_rules import Verdict
from kneeml.evaluation.metrics import every_class
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.steadiness import Steadiness
from kneeml.prediction.packages import is_intact, load_predictor, settings_of, stated_id
from kneeml.prediction.provenance import can_be_judged, input_keys, with_held_out
from kneeml.prediction.reference import Reference
from kneeml.prediction.scoring import one_per_case, score, scores_of
from kneeml.prediction.steadiness import measure_steadiness
from kneeml.registry.packaging.trial import score_alone, seconds_per_case
from kneeml.workspace.params.schema import Gate

ByTarget = dict[str, Predictions]
STEADINESS_CASES = 40


def run_gate(
    package: Path,
    champion: Path | None,
    cases: pd.DataFrame,
    params: Gate,
    adapted: AgainstParent | None = None,
    leader: Path | None = None,
) -> dict[str, Verdict]:
    """Verdicts by check. Those that a failure makes meaningless are not run.

    `leader` is an earlier champion that did better than the present one.
    """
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
    (name, main), *others = _predictions(package, cases, answers).items()
    if not main.has_two_classes:
        return verdicts | rules.judge_target(main, None, params)

    rivals: ByTarget | Verdict
    if adapted and champion and is_intact(champion) and stated_id(champion) == adapted.parent:
        rivals = adapted.tie("the champion is its parent")
    else:
        rivals = _champions_predictions(package, champion, main.cases)
    if isinstance(rivals, Verdict):
        verdicts["champion"], rivals = rivals, {}
    further = {
        other: rules.judge_further_target(predictions, rivals.get(other), params)
        for other, predictions in others
    }
    if adapted:
        verdicts |= adapted_gate.judge_main_target(main, rivals.get(name), adapted, params)
        verdicts |= adapted.verdicts
        # Adapting leaves these answers as they were.
        verdicts |= {other: adapted_gate.as_warning(further[other]) for other in further}
    else:
        sided = replace(main, cases=main.cases.assign(side=answers.get("side")))
        verdicts |= rules.judge_target(main, rivals.get(name), params) | further
        earlier = _champions_predictions(package, leader, main.cases)
        if isinstance(earlier, dict) and rules.judge_sample(earlier[name], params).passed:
            verdicts["erosion"] = rules.judge_erosion(main, earlier[name], params)
        verdicts["subgroups"] = rules.judge_subgroups(sided, params)
        verdicts["stability"] = _stability(
            package, champion if rivals else None, main.cases, params
        )
    from_arrays = input_keys(main.cases).map(Reference.load(package).probabilities)
    return verdicts | {
        "preprocessing": rules.judge_preprocessing(answers["probability"], from_arrays),
        "latency": rules.judge_latency(seconds_per_case(package, main.cases), params),
    }


def works(verdicts: dict[str, Verdict]) -> bool:
    """Whether the model may carry an alias at all: it is whole, and answers for two classes."""
    return "champion" in verdicts


def stability_against(
    package: Path, parent: Path | None, cases: pd.DataFrame, params: Gate
) -> Verdict:
    """Of an adapted model. Without a parent to compare with, it only warns."""
    verdict = rules.judge_stability(ours := _steadiness(package, cases), params)
    if verdict.passed or parent is None:
        return adapted_gate.as_warning(verdict)
    return adapted_gate.judge_unsteady(verdict, ours, _steadiness(parent, cases))


def _stability(package: Path, champion: Path | None, cases: pd.DataFrame, params: Gate) -> Verdict:
    if (verdict := rules.judge_stability(ours := _steadiness(package, cases), params)).passed:
        return verdict
    return rules.judge_unsteady(verdict, ours, _steadiness(champion, cases) if champion else None)


def _steadiness(package: Path, cases: pd.DataFrame) -> Steadiness:
    return measure_steadiness(load_predictor(package), cases, STEADINESS_CASES)


def _predictions(package: Path, cases: pd.DataFrame, answers: pd.DataFrame) -> ByTarget:
    """Of the cases that it answered, and that have the target's label."""
    targets = settings_of(package).targets
    scores = with_held_out(package, cases, scores_of(answers))
    answered = cases[scores.notna()]
    tables = [(answered, scores)]
    tables += [(labelled(answered, t.name), scores_of(answers, f"{t.name}_")) for t in targets[1:]]
    return {
        target.name: Predictions.decided(
            rows, target.class_names, every_class(stated[rows.index]), target.calibration
        )
        for target, (rows, stated) in zip(targets, tables, strict=True)
    }


def _champions_predictions(
    package: Path, champion: Path | None, cases: pd.DataFrame
) -> ByTarget | Verdict:
    """On the cases that it did not train on. Where none can be compared, a verdict says why."""
    if champion is None:
        return Verdict(True, "there is no champion yet")
    try:
        new, old = settings_of(package), settings_of(champion)
        if old.phantom and not new.phantom:
            return Verdict(True, "a model of real data replaces one of phantoms")
        if new.phantom and not old.phantom:
            return Verdict(False, "a model of phantoms never replaces one of real data")
        remedy = "use another name for this one"
        ours, theirs = ((one.task, one.target.name, one.target.classes) for one in (new, old))
        if ours != theirs:
            return Verdict(False, f"the champion has other classes; {remedy}")
        if lost := sorted({t.name for t in old.targets} - {t.name for t in new.targets}):
            return Verdict(False, f"the champion also answers for {' and '.join(lost)}; {remedy}")
        if (cases := cases[can_be_judged(champion, cases)]).empty:
            return rules.NO_FAIR_COMPARISON
        return _predictions(champion, cases, one_per_case(score(load_predictor(champion), cases)))
    except (KneemlError, OSError, ValueError) as error:
        detail = f"the champion is broken ({error}). Restore it, or use `kneeml promote --force`"
        return Verdict(False, detail, final=False)
