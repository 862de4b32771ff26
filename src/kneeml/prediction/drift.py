"""Whether the cases that a model has lately scored are like those that it was made with."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kneeml.errors import LOG
from kneeml.evaluation.drift import MIN_CASES, drift_warnings, drifted
from kneeml.prediction.packages import settings_of
from kneeml.prediction.reference import Reference

WINDOW = 100
"""Drift is judged on so many of the latest cases."""


def judge_drift(package: Path, recent: Sequence[Mapping[Any, Any]]) -> list[str]:
    """Warnings. Each case has its `image_statistics` and its `probability`."""
    if len(recent) < MIN_CASES:
        return []
    seen = Reference.load(package)
    reference = seen.traits | {"probability": list(seen.probabilities.values())}
    new = {key: [float(row[key]) for row in recent] for key in reference}
    classes = settings_of(package).target.class_names
    name = f"the probability of {classes[1] if len(classes) == 2 else 'the predicted class'}"
    reference[name], new[name] = reference.pop("probability"), new.pop("probability")
    return drift_warnings(reference, new)


def unlike_in(package: Path, batch: Sequence[Mapping[str, float]]) -> str:
    """The traits in which a whole batch has drifted. Each case has its `image_statistics`."""
    if len(batch) < MIN_CASES:
        return ""
    new = {key: [case[key] for case in batch] for key in batch[0]}
    return " and ".join(drifted(Reference.load(package).traits, new))


def warn_if_unlike(package: Path, batch: Sequence[Mapping[str, float]]) -> None:
    if traits := unlike_in(package, batch):
        LOG.warning(
            "Warning: these images differ from the model's training data in %s, so its answers may "
            "be less accurate than its card says. Label 30 or more of them, and run `kneeml adapt` "
            "to measure that and to mend it.",
            traits,
        )
