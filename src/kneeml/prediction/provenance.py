"""What a package remembers of the data that made it."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from kneeml.core.key import Key
from kneeml.data.rows import OPTIONS
from kneeml.data.trained_on import TrainedOn
from kneeml.prediction.reference import Reference
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key


def input_keys(cases: pd.DataFrame) -> "pd.Series[str]":
    parts = cases.reindex(columns=["digest", *OPTIONS], fill_value="")
    return parts.agg(" ".join, axis="columns").str.strip()


def save_trained_on(
    cases: pd.DataFrame,
    folder: Path,
    key: Key,
    parents: Iterable[Path] = (),
    val: pd.DataFrame | None = None,
) -> None:
    """`parents` are the packages that it began from or was taught by."""
    seen = TrainedOn.of(key, cases, cases[:0] if val is None else val)
    for parent in parents:
        seen |= TrainedOn.load(parent).keyed(key)
        seen |= TrainedOn(key.id, validation_images=_reference_images(parent))
    seen.save(folder)


def was_trained_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model learnt from its image or from its person."""
    return TrainedOn.load(package).in_training(cases)


def any_trained_on(packages: Iterable[Path], cases: pd.DataFrame) -> "pd.Series[bool]":
    seen = pd.Series(False, cases.index)
    for package in packages:
        seen |= was_trained_on(package, cases)
    return seen


def images_trained_on(package: Path) -> int:
    return len(TrainedOn.load(package).images)


def was_validated_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether its image or its person chose the model's epoch or calibration."""
    return TrainedOn.load(package).in_validation(cases, _reference_images(package))


def unknown_people(workspace: Workspace, package: Path) -> list[str]:
    """A caution, if this workspace cannot tell whom the model has seen."""
    if TrainedOn.load(package).knows_its_people(find_key(workspace)):
        return []
    return [
        "Away from the workspace that made it, a model knows its patients' images and not their "
        "ids. If these cases may be other images of them, run this in that workspace."
    ]


def can_be_judged(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model has an answer that it gave without knowing the label."""
    is_held_out = input_keys(cases).isin(Reference.load(package).held_out.keys())
    return is_held_out | ~was_trained_on(package, cases)


def with_held_out(package: Path, cases: pd.DataFrame, scores: pd.Series) -> pd.Series:
    """The scores, with those from cross-validation for the cases that the model was adapted on."""
    stored = Reference.load(package).held_out
    held = input_keys(cases).map({key: p[1] if len(p) == 2 else p for key, p in stored.items()})
    return scores.mask(held.notna() & scores.notna(), held) if stored else scores


def _reference_images(package: Path) -> set[str]:
    return {key.split()[0] for key in Reference.load(package).probabilities}
