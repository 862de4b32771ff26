"""The gate's rules. Each judges a model's answers on validation cases."""

import math
from dataclasses import dataclass

import pandas as pd

from kneeml.data.cohort import folds
from kneeml.evaluation.calibration import calibration_error, claims, cross_fit, error_by_chance
from kneeml.evaluation.criterion import (
    Criterion,
    choose_criterion,
    criterion_title,
    on_scale_of,
    sites_of,
)
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.steadiness import Steadiness
from kneeml.evaluation.subgroups import ENOUGH, subgroups
from kneeml.workspace.params.schema import Gate

# A two-sided 90% interval starts at the one-sided 95% bound.
CONFIDENCE = 0.9
# Steadiness is measured on few cases, and a steady model should fail once in 100 at most.
STEADINESS_CONFIDENCE = 0.98
# Other code around the same weights can change a few of those calls.
SAME_STEADINESS = 0.02
# Another processor can round a box's edge the other way.
SAME_PROBABILITY, SAME_SHARE = 0.01, 0.98


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str
    final: bool = True
    """False when a failure can be the machine's fault, and is tried again."""
    warns: bool = False
    auc: Estimate | None = None
    """The validation AUC, in the floor's verdict."""
    chosen_by: tuple[str, str] | None = None
    """There too: the criterion's title, and its value with an interval."""
    lead: float | None = None
    """Over another model, in a comparison's verdict."""

    @property
    def outcome(self) -> str:
        return "failed" if not self.passed else "warning" if self.warns else "passed"

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}"


NO_FAIR_COMPARISON = Verdict(
    False,
    "no fair comparison: the champion trained on, or refused, every validation case of a class. "
    "Register this model under another name",
)


def judge_target(
    challenger: Predictions, champion: Predictions | None, params: Gate
) -> dict[str, Verdict]:
    """The checks that each of a model's targets must pass."""
    verdicts = {
        "sample": judge_sample(challenger, params),
        "floor": judge_floor(challenger, params),
    }
    if challenger.has_two_classes:
        verdicts["calibration"] = judge_calibration(challenger, params)
    if champion is not None:
        verdicts["champion"] = judge_pairs(challenger, champion, params)
    return verdicts


def judge_further_target(
    challenger: Predictions, champion: Predictions | None, params: Gate
) -> Verdict:
    """All its checks as one verdict."""
    if not len(challenger):
        return Verdict(True, "these cases have no such label, so it was not checked", warns=True)
    parts = list(judge_target(challenger, champion, params).values())
    failed = [part for part in parts if not part.passed]
    remedy = ". To do without this target, take it out of the model's `also`" * bool(failed)
    return Verdict(not failed, ". ".join(part.detail for part in failed or parts[1:]) + remedy)


def _endpoint(predictions: Predictions) -> str:
    """Which AUC it is. Two classes have only one."""
    present = len(set(predictions.y_true))
    return f", as a mean over {present} classes" if predictions.classes[2:] else ""


def judge_refusals(cases: pd.DataFrame, refused: "pd.Series[bool]", params: Gate) -> Verdict:
    loses_a_class = bool(refused.groupby(cases["truth"]).all().any())
    among = "among them every case of a class, " if loses_a_class else ""
    return Verdict(
        bool(refused.sum() <= params.most_refused(len(cases))) and not loses_a_class,
        f"it refused {refused.sum()} of {len(cases)} validation cases, {among}"
        f"and may refuse {params.most_refused(len(cases))}",
    )


def judge_sample(predictions: Predictions, params: Gate) -> Verdict:
    count, least = len(predictions), math.ceil(params.min_cases / 3)
    fewer = count - max(predictions.cases["truth"].value_counts(), default=0)
    return Verdict(
        count >= params.min_cases and fewer >= least,
        f"{count} cases, with {fewer} outside the largest class; it needs "
        f"{params.min_cases} and {least}",
    )


def judge_floor(predictions: Predictions, params: Gate) -> Verdict:
    if not predictions.has_two_classes:
        return Verdict(False, "the AUC is undefined: it answered for no case of a class")
    auc = predictions.auc.estimate()
    detail = f"validation AUC {auc}{_endpoint(predictions)}; the floor is {params.min_auc}"
    criterion, title = _criterion(predictions)
    chosen_by = title, str(criterion.statistic(predictions).estimate())
    return Verdict(auc.value >= params.min_auc, detail, auc=auc, chosen_by=chosen_by)


def _criterion(predictions: Predictions) -> tuple[Criterion, str]:
    classes = predictions.classes
    criterion = choose_criterion(len(classes), predictions.y_true, sites_of(predictions.cases))
    return criterion, criterion_title(criterion.name, classes)


def judge_pairs(challenger: Predictions, champion: Predictions, params: Gate) -> Verdict:
    """On the champion's cases, which are some of the challenger's."""
    if not champion.has_two_classes:
        return NO_FAIR_COMPARISON
    if not (sample := judge_sample(champion, params)).passed:
        return Verdict(False, f"too few cases that neither model trained on: {sample.detail}")
    title, difference, margin = _difference(challenger, champion, params)
    return Verdict(
        difference.low > -margin,
        f"{title}: {difference.value:+.4f} against the champion on {len(champion)} cases, with a "
        f"one-sided 95% bound of {difference.low:+.4f} (it needs over {-margin})",
        lead=difference.value,
    )


def judge_erosion(challenger: Predictions, leader: Predictions, params: Gate) -> Verdict:
    """Each promotion may lose a little. Together they may lose no more than the margin."""
    title, difference, margin = _difference(challenger, leader, params)
    return Verdict(
        difference.value > -margin,
        f"{title}: {difference.value:+.4f} against the best earlier champion on {len(leader)} "
        f"cases (it needs over {-margin})",
        lead=difference.value,
    )


def _difference(new: Predictions, old: Predictions, params: Gate) -> tuple[str, Estimate, float]:
    """The criterion's title, the paired difference in it, and the margin on its scale."""
    paired = new.paired_with(old)
    criterion, title = _criterion(paired)
    difference = criterion.statistic(paired).minus(criterion.statistic(old), CONFIDENCE)
    return title, difference, on_scale_of(criterion.name, params.margin)


def judge_preprocessing(from_files: "pd.Series[float]", from_arrays: "pd.Series[float]") -> Verdict:
    """Each validation case's probability as it is served, and as training's array gave it."""
    apart = (from_arrays - from_files).dropna().abs()
    if apart.empty:
        return Verdict(True, "it was packaged with other validation cases than these", warns=True)
    same = apart <= SAME_PROBABILITY
    return Verdict(
        bool(same.mean() >= SAME_SHARE),
        f"from their files, {same.sum()} of {len(same)} cases get the probability that training's "
        "arrays gave",
    )


def judge_calibration(predictions: Predictions, params: Gate) -> Verdict:
    """The package was calibrated on these very cases, which flatters it. Cross-fitting does not."""
    y_true, y_prob = predictions.y_true, predictions.y_prob
    refitted = cross_fit(y_prob, y_true, folds(predictions.cases, 5).to_numpy())
    served, crossed = (calibration_error(*claims(y_true, p)) for p in (y_prob, refitted))
    limit = max(params.max_calibration_error, error_by_chance(claims(y_true, refitted)[1]))
    of = " in the likeliest class's probability" if predictions.classes[2:] else ""
    detail = (
        f"error {served:.3f}{of}, and {crossed:.3f} where each case is left out of the fit that "
        f"calibrates it; the limit is {limit:.3f}"
    )
    return Verdict(max(served, crossed) <= limit, detail)


def judge_subgroups(predictions: Predictions, params: Gate) -> Verdict:
    groups = subgroups(predictions, params.subgroups)
    if not groups:
        return Verdict(True, "the data gives none")
    low = [g for g in groups if g.auc and g.auc.value < params.min_subgroup_auc]
    shown = [*low, *(g for g in groups if g not in low)][:12]
    parts = []
    for group in shown:
        area = f"{group.auc.value:.3f}" if group.auc else "none"
        parts.append(f"{group.name}: {area}*" if group.is_small else f"{group.name}: {area}")
    detail = f"AUC of {', '.join(parts)}{_endpoint(predictions)}"
    detail += f"; the floor is {params.min_subgroup_auc}"
    if small := any(group.is_small for group in groups):
        detail += f". *Under {ENOUGH} cases a class, too few to judge"
    return Verdict(all(group.is_small for group in low), detail, warns=small)


def judge_stability(steadiness: Steadiness, params: Gate) -> Verdict:
    """It fails where the mean share is shown to exceed the limit, and warns of any one change."""
    if not len(steadiness):
        return Verdict(True, "it refused each knee's copy, so this was not measured", warns=True)
    mean, shares = steadiness.mean.estimate(STEADINESS_CONFIDENCE), steadiness.shares
    limit, refusals = params.max_instability, steadiness.refused.to_numpy().sum()
    each = ", ".join(f"{key} {share.value:.0%}" for key, share in shares.items())
    each += f"; {refusals} of these changes are refusals" if refusals else ""
    return Verdict(
        mean.low <= limit,
        f"{mean.value:.1%} of its calls on {len(steadiness)} cases change with the image ({each}), "
        f"with a one-sided 99% bound of {mean.low:.1%}; the limit is {limit:.1%}",
        warns=mean.value > limit or any(share.low > limit for share in shares.values()),
    )


def judge_unsteady(failed: Verdict, steadiness: Steadiness, champion: Steadiness | None) -> Verdict:
    """Nothing is gained by keeping a champion that is as unsteady."""
    if champion:
        ours, theirs = (one.mean.estimate().value for one in (steadiness, champion))
        if ours <= theirs + SAME_STEADINESS:
            detail = f"{failed.detail}. The champion is about as unsteady or more, at {theirs:.1%}"
            return Verdict(True, detail, warns=True)
    remedy = "Train it with more augmentation and, for radiographs, with xray.preprocess.align"
    return Verdict(False, f"{failed.detail}. {remedy}, or raise gate.max_instability")


def judge_latency(seconds: float, params: Gate) -> Verdict:
    detail = f"{seconds:.3f} s a case; the limit is {params.max_seconds}"
    return Verdict(seconds <= params.max_seconds, detail, final=False)
