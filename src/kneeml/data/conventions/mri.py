"""Labels, checks, the default model and the published result for MRI."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from kneeml.core.target import MRI_TARGETS
from kneeml.data.manifest import prefixed
from kneeml.errors import KneemlError
from kneeml.runtime.mri.geometry import SHAPE_RULE, is_stack
from kneeml.workspace.params.schema import Model

UNIT = "exams"
CORRECTIONS = "case,drop"
MRNET_SEQUENCES = {
    "axial": ["fat-suppressed PD"],
    "coronal": ["T1"],
    "sagittal": ["fat-suppressed T2"],
}
"""As Bien et al. (PLoS Medicine 15:e1002699, 2018) state them. The arrays do not."""
COMMON = 0.1
"""The share of training exams from which a kind of sequence counts as learnt."""
ALLOWED = {f"label_{label}": ("0", "1", "") for label in (*MRI_TARGETS, "label")}


def default_model(
    dataset: str, label: str | None, present: Mapping[str, Collection[str]]
) -> tuple[str, Model]:
    """A table's plain `label` column stands for whichever label was asked for."""
    if label == "all" and set(MRI_TARGETS) <= set(present):
        model = default_model(dataset, "acl", present)[1]
        return "knee-mri", model.model_copy(update={"also": ["meniscus", "abnormal"]})
    label = label or "acl"
    column = label if label in present else "label"
    if label not in MRI_TARGETS or column not in present:
        lacking = " or ".join(sorted({*MRI_TARGETS} - {*present})) if label == "all" else label
        raise KneemlError(
            f"{dataset} has no {lacking} labels; it has: {', '.join(present) or 'none'}. "
            f"Give --label with one of {', '.join(MRI_TARGETS)} or all, and the table that "
            "holds it."
        )
    classes = MRI_TARGETS[label].classes
    return f"knee-{label}", Model(task="mri", datasets=[dataset], label=column, classes=classes)


def trained_sequences(train: pd.DataFrame, is_mrnet: bool) -> dict[str, list[str]]:
    """By view, the kinds of sequence that training saw, where that is known."""
    sequences = dict(MRNET_SEQUENCES) if is_mrnet else {}
    for column in prefixed(train, "found_sequence_"):
        view, shares = column.removeprefix("found_sequence_"), train[column].value_counts(True)
        if kinds := [str(kind) for kind, share in shares.items() if kind and share >= COMMON]:
            sequences[view] = list(dict.fromkeys([*sequences.get(view, ()), *kinds]))
    return sequences


def rules(cases: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, tuple[pd.Series, str]]:
    """By name: which cases keep a rule, and what it means if one does not."""
    checks = {}
    given = cases.reindex(
        columns=[f"file_{v}" for v in (*settings["views"], "study")], fill_value=""
    )
    for view in settings["views"]:
        has_view = (given[[f"file_{view}", "file_study"]] != "").any(axis="columns")
        checks[f"{view} is in the split"] = (
            has_view.groupby(cases["split"]).transform("any"),
            f"No exam of a split has the {view} view. Add it, or correct mri.preprocess.views.",
        )
    for column in prefixed(cases, "shape_"):
        checks[f"{column} is a stack"] = (
            cases[column].map(lambda text: not text or is_stack([*map(int, text.split("x"))])),
            f"The {column.removeprefix('shape_')} view has the wrong shape. {SHAPE_RULE}.",
        )
    digests = cases[prefixed(cases, "digest_")].melt(ignore_index=False)["value"]
    digests = digests[digests != ""]
    checks["each volume is used once"] = (
        ~digests.duplicated(keep=False).groupby(level=0).any(),
        "One volume is given for several views or exams. Correct the paths of these.",
    )
    return checks


def published(model: Model, layouts: Collection[str]) -> tuple[dict[str, float], str]:
    if model.label != "acl" or set(layouts) != {"MRNet"}:
        return {}, ""
    return {"auc": 0.9286}, (
        "The published figure is that of weighted fusion of three views on MRNet, where 120 exams "
        "give an AUC to about ±0.05."
    )
