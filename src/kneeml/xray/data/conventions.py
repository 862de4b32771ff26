"""Labels, the default model and the published result for radiographs."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.params.schema import Model

UNIT = "knees"
CORRECTIONS = "case,side,x1,y1,x2,y2,drop"
ALLOWED = {"label_grade": ("0", "1", "2", "3", "4"), "side": ("L", "R", "")}


def default_model(dataset: str, label: str | None, present: Collection[str]) -> tuple[str, Model]:
    if label not in (None, *present):
        raise KneemlError(f"{dataset} holds radiographs, whose label is the grade. Omit --label.")
    classes = {"KL-0": [0], "KL-2": [2]}
    return "knee-oa", Model(task="xray", dataset=dataset, label="grade", classes=classes)


def rules(cases: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, tuple[pd.Series, str]]:
    """Radiographs need no checks beyond those of every task."""
    return {}


def published(model: Model) -> tuple[dict[str, float], str]:
    """The paper's figures for this model's question, and how they were obtained."""
    if list(model.classes.values()) != [[0], [2]]:
        return {}, "The paper reports KL-0 against KL-2 only."
    return {"accuracy": 0.898, "f1": 0.8766}, (
        "Wang et al., arXiv:2304.08364: ViT-B/16 on about 1,060 OAI knees (±1.8 points), split at "
        "random by knee, so that many had their other knee in training. Ours are split by person."
    )
