"""The gate's rules for an adapted model: is it better than its parent on the user's knees?

One figure decides, the ranked probability score. Every other stops it only where it shows harm.
Each comparison is paired, keeps a person's knees together, and rests on held-out answers.
"""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np

from kneeml.evaluation import gate_rules as rules
from kneeml.evaluation.adaptation_choice import mean_gain, ranked_probability_score
from kneeml.evaluation.criterion import on_scale_of
from kneeml.evaluation.gate_rules import Verdict
from kneeml.evaluation.intervals import Estimate, Statistic
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.steadiness import Steadiness
from kneeml.evaluation.subgroups import group_of, in_order
from kneeml.workspace.params.schema import Gate

CLEAR = 0.98
"""Evidence is clear where a two-sided 98% interval, and so a one-sided 99% bound, shows it."""
Z_95, Z_CLEAR = 1.96, 2.33


@dataclass(frozen=True)
class AgainstParent:
    """How a version did against its parent. It is kept, since the parent may be gone later."""

    parent: str
    """Its model id."""
    verdicts: dict[str, Verdict]
    sets_point: bool = False
    """An operating point is the user's wish, so its calls are compared with no other model's."""
    adds_nothing: bool = False
    """It answers as its parent does, and has not earned `confident` either."""

    def tie(self, why: str) -> Verdict:
        """Against a champion that it need not beat."""
        if self.adds_nothing:
            return Verdict(False, f"{why}, and this version adds nothing to it")
        return Verdict(True, why)

    def to_json(self) -> str:
        return json.dumps({"format": 1, **asdict(self)})

    @staticmethod
    def from_json(text: str) -> "AgainstParent":
        stored = {key: value for key, value in json.loads(text).items() if key != "format"}
        stored["verdicts"] = {check: Verdict(**one) for check, one in stored["verdicts"].items()}
        return AgainstParent(**stored)


def judge_against_parent(
    after: Predictions, before: Predictions, params: Gate
) -> dict[str, Verdict]:
    return {
        "parent": judge_gain(after, before, "its parent"),
        "harm": judge_harm(after, before, params),
        "subgroups": judge_subgroup_harm(after, before, params),
    }


def judge_main_target(
    challenger: Predictions, champion: Predictions | None, adapted: AgainstParent, params: Gate
) -> dict[str, Verdict]:
    """The checks that need no parent."""
    verdicts = {
        "sample": rules.judge_sample(challenger, params),
        "floor": judge_floor(challenger, params),
        "calibration": as_warning(rules.judge_calibration(challenger, params)),
    }
    if champion is not None:
        verdicts["champion"] = judge_against_champion(challenger, champion, adapted, params)
    return verdicts


def judge_against_champion(
    challenger: Predictions, champion: Predictions, adapted: AgainstParent, params: Gate
) -> Verdict:
    """By the same rule, on the champion's cases, which are some of the challenger's."""
    if not (sample := rules.judge_sample(champion, params)).passed:
        return Verdict(False, f"too few cases that the champion can be judged on: {sample.detail}")
    paired = challenger.paired_with(champion)
    is_same = np.abs(paired.y_prob - champion.y_prob).max(axis=1) <= rules.SAME_PROBABILITY
    if is_same.mean() >= rules.SAME_SHARE:
        return adapted.tie("the champion gives the same probabilities")
    if adapted.sets_point:
        paired = replace(paired, y_pred=champion.y_pred)
    gain = judge_gain(paired, champion, "the champion")
    harms = (judge(paired, champion, params) for judge in (judge_harm, judge_subgroup_harm))
    return next((harm for harm in harms if gain.passed and not harm.passed), gain)


def judge_gain(new: Predictions, old: Predictions, rival: str) -> Verdict:
    """One standard error is enough to prefer it, since a tie costs nothing. A claim takes two."""
    ours, theirs = (ranked_probability_score(one.y_true, one.y_prob) for one in (new, old))
    gain, error = mean_gain(theirs - ours, new.people)
    name = "ranked probability score" if new.classes[2:] else "Brier score"
    detail = (
        f"its {name}, which is an error, is {ours.mean():.4f} against {theirs.mean():.4f} for "
        f"{rival} on {len(new)} cases: a gain of {gain:+.4f}, with a standard error of {error:.4f}"
    )
    if gain <= error:
        return Verdict(False, f"{detail}. It must gain more than that standard error")
    if gain <= Z_95 * error:
        weak = "So it is probably better, but that is not shown with 95% confidence"
        return Verdict(True, f"{detail}. {weak}", warns=True)
    return Verdict(True, detail)


def judge_harm(new: Predictions, old: Predictions, params: Gate) -> Verdict:
    """Sensitivity and specificity count together, since a new calibration trades them."""
    changes = {_calls_title(new): _change_of_calls(new, old, params)}
    if new.binary.has_two_classes:
        change = new.binary.auc.minus(old.binary.auc, CLEAR)
        changes[new.titles["auc_positive"]] = change, params.margin
    return _no_harm(changes)


def judge_subgroup_harm(new: Predictions, old: Predictions, params: Gate) -> Verdict:
    changes = {}
    for column in params.subgroups:
        groups = group_of(new.cases, column)
        for group in in_order(groups[groups != ""]):
            ours, theirs = new.subset(groups == group), old.subset(groups == group)
            if len(ours) < len(new) and rules.judge_sample(ours, params).passed:
                title = f"{_calls_title(new)} for {column} {group:.40}"
                changes[title] = _change_of_calls(ours, theirs, params)
    return _no_harm(changes) if changes else Verdict(True, "the data gives none with enough cases")


def judge_floor(predictions: Predictions, params: Gate) -> Verdict:
    """By the yes-or-no AUC, which depends less than a mean over grades on who the readers are."""
    plain, binary = rules.judge_floor(predictions, params), predictions.binary
    judged = binary if binary.has_two_classes else predictions
    title = predictions.titles["auc_positive" if binary.has_two_classes else "auc"]
    auc = judged.auc.estimate(CLEAR)
    return replace(
        plain,
        passed=auc.high >= params.min_auc,
        warns=auc.value < params.min_auc,
        detail=f"{title} is {auc.value:.3f}, and with 99% confidence under {auc.high:.3f}; the "
        f"floor is {params.min_auc}",
    )


def judge_unsteady(failed: Verdict, new: Steadiness, old: Steadiness) -> Verdict:
    """Of a model that is over the limit. Both were measured on one sample of knees."""
    if not len(old):
        return as_warning(failed)
    ours, theirs = (one.changed.mean(axis=1).groupby(level=0).mean() for one in (new, old))
    rises = (ours - theirs).dropna()
    rise, error = mean_gain(rises.to_numpy(float), rises.index.to_numpy())
    is_clear = rise > max(rules.SAME_STEADINESS, Z_CLEAR * error)
    how = "clearly steadier" if is_clear else "not clearly steadier"
    detail = f"{failed.detail}. Its parent is {how}, at {old.mean.value:.1%}"
    return Verdict(not is_clear, detail, warns=True)


def as_warning(verdict: Verdict) -> Verdict:
    """For a fault that is no harm done by adapting, or that the deciding figure has counted."""
    return replace(verdict, passed=True, warns=verdict.warns or not verdict.passed)


def _calls_title(predictions: Predictions) -> str:
    if predictions.classes[2:]:
        return predictions.titles["kappa"]
    return f"Mean of sensitivity and specificity for {predictions.classes[1]}"


def _calls(predictions: Predictions) -> Statistic:
    statistics = predictions.statistics
    if "kappa" in statistics:
        return statistics["kappa"]
    values = (statistics["sensitivity"].values + statistics["specificity"].values) / 2
    return replace(statistics["auc"], values=values)


def _change_of_calls(new: Predictions, old: Predictions, params: Gate) -> tuple[Estimate, float]:
    margin = on_scale_of("kappa" if new.classes[2:] else "auc", params.margin)
    return _calls(new).minus(_calls(old), CLEAR), margin


def _no_harm(changes: dict[str, tuple[Estimate, float]]) -> Verdict:
    """Harm is a loss that is both clear and larger than its margin."""
    harmed = [
        f"{title} falls by {-change.value:.3f}, with 99% confidence of a loss"
        for title, (change, margin) in changes.items()
        if change.high < 0 and change.value < -margin
    ]
    if harmed:
        return Verdict(False, "; ".join(harmed[:12]))
    each = [f"{title} {change.value:+.3f}" for title, (change, _) in changes.items()]
    return Verdict(
        True,
        f"no loss is both clear and over the margin: {'; '.join(each[:12])}",
        warns=any(change.value < -margin for change, margin in changes.values()),
    )
