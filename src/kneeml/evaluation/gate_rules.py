"""The gate's rules. Each judges validation cases that carry the model's answers."""

import math
from dataclasses import dataclass

import pandas as pd

from kneeml.data.cohort import folds
from kneeml.evaluation.calibration import calibration_error, claims, cross_fit, error_by_chance
from kneeml.evaluation.metrics import auc_difference, every_class, measure_auc
from kneeml.evaluation.subgroups import ENOUGH, subgroups
from kneeml.params.schema import Gate

# A two-sided 90% interval starts at the one-sided 95% bound.
CONFIDENCE = 0.9
# Another processor can round a box's edge the other way.
SAME_PROBABILITY, SAME_SHARE = 0.01, 0.98


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str
    final: bool = True
    """False when a failure can be the machine's fault, and is tried again."""
    warns: bool = False

    def __str__(self) -> str:
        word = "failed" if not self.passed else "warning" if self.warns else "passed"
        return f"{word}: {self.detail}"


def lacks_a_class(cases: pd.DataFrame) -> bool:
    return cases["truth"].nunique() < 2


def _endpoint(cases: pd.DataFrame) -> str:
    """Which AUC it is. Two classes have only one."""
    is_mean = every_class(cases["challenger"]).shape[1] > 2
    return f", as a mean over {cases['truth'].nunique()} classes" if is_mean else ""


def judge_refusals(cases: pd.DataFrame, refused: "pd.Series[bool]", params: Gate) -> Verdict:
    loses_a_class = bool(refused.groupby(cases["truth"]).all().any())
    among = "among them every case of a class, " if loses_a_class else ""
    return Verdict(
        bool(refused.mean() <= params.max_refused) and not loses_a_class,
        f"it refused {refused.sum()} of {len(cases)} validation cases, {among}"
        f"and may refuse {params.max_refused:.1%}",
    )


def judge_sample(cases: pd.DataFrame, params: Gate) -> Verdict:
    fewer = len(cases) - max(cases["truth"].value_counts(), default=0)
    least = math.ceil(params.min_cases / 3)
    return Verdict(
        len(cases) >= params.min_cases and fewer >= least,
        f"{len(cases)} cases, with {fewer} outside the largest class; it needs "
        f"{params.min_cases} and {least}",
    )


def judge_floor(cases: pd.DataFrame, params: Gate) -> Verdict:
    if lacks_a_class(cases):
        return Verdict(False, "the AUC is undefined: it answered for no case of a class")
    found = measure_auc(cases["truth"], cases["challenger"], cases["person"])
    detail = f"validation AUC {found}{_endpoint(cases)}; the floor is {params.min_auc}"
    return Verdict(found.value >= params.min_auc, detail)


def judge_pairs(cases: pd.DataFrame, params: Gate) -> Verdict:
    """`cases` has both models' probabilities, as `challenger` and `champion`."""
    if lacks_a_class(cases):
        return Verdict(
            False,
            "no fair comparison: the champion trained on, or refused, every validation case of "
            "a class. Register this model under another name",
        )
    if not (sample := judge_sample(cases, params)).passed:
        return Verdict(False, f"too few cases that neither model trained on: {sample.detail}")
    difference = auc_difference(
        cases["truth"], cases["challenger"], cases["champion"], cases["person"], CONFIDENCE
    )
    return Verdict(
        difference.low > -params.margin,
        f"AUC {difference.value:+.4f} against the champion on {len(cases)} cases"
        f"{_endpoint(cases)}, with a one-sided 95% bound of {difference.low:+.4f} "
        f"(it needs over {-params.margin})",
    )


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


def judge_calibration(cases: pd.DataFrame, params: Gate) -> Verdict:
    """The package was calibrated on these very cases, which flatters it. Cross-fitting does not."""
    truth, each = cases["truth"].to_numpy(), every_class(cases["challenger"])
    refitted = cross_fit(each, truth, folds(cases, 5).to_numpy())
    served, crossed = (calibration_error(*claims(truth, p)) for p in (each, refitted))
    limit = max(params.max_calibration_error, error_by_chance(claims(truth, refitted)[1]))
    of = " in the likeliest class's probability" if each.shape[1] > 2 else ""
    detail = (
        f"error {crossed:.3f} cross-fitted and {served:.3f} as served{of}; the limit is {limit:.3f}"
    )
    return Verdict(max(served, crossed) <= limit, detail)


def judge_subgroups(cases: pd.DataFrame, params: Gate) -> Verdict:
    groups = subgroups(cases, cases["challenger"], params.subgroups)
    if not groups:
        return Verdict(True, "the data gives none")
    low = [g for g in groups if g.auc and g.auc.value < params.min_subgroup_auc]
    shown = [*low, *(g for g in groups if g not in low)][:12]
    parts = []
    for group in shown:
        area = f"{group.auc.value:.3f}" if group.auc else "none"
        parts.append(f"{group.name}: {area}*" if group.is_small else f"{group.name}: {area}")
    detail = f"AUC of {', '.join(parts)}{_endpoint(cases)}; the floor is {params.min_subgroup_auc}"
    if small := any(group.is_small for group in groups):
        detail += f". *Under {ENOUGH} cases a class, too few to judge"
    return Verdict(all(group.is_small for group in low), detail, warns=small)


def judge_stability(measured: pd.DataFrame, params: Gate) -> Verdict:
    shift, contrast = measured.reindex(columns=["shift", "contrast"]).mean()
    return Verdict(
        max(shift, contrast) <= params.max_instability,
        f"probabilities move by {shift:.3f} under a small shift and {contrast:.3f} under a change "
        f"of contrast; the limit is {params.max_instability}",
    )


def judge_latency(measured: pd.DataFrame, params: Gate) -> Verdict:
    (seconds,) = measured.reindex(columns=["seconds"]).median()
    detail = f"{seconds:.3f} s a case; the limit is {params.max_seconds}"
    return Verdict(seconds <= params.max_seconds, detail, final=False)
