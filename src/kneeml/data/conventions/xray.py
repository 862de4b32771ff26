"""Labels, the default model and the published result for radiographs."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from kneeml.core.target import OARSI_TARGETS
from kneeml.data.manifest import labelled
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Model

UNIT = "knees"
CORRECTIONS = "case,side,x1,y1,x2,y2,drop"
ALLOWED = {"label_grade": ("0", "1", "2", "3", "4"), "side": ("L", "R", "")}
ALLOWED |= {f"label_{name}": ("0", "1", "2", "3", "") for name in OARSI_TARGETS}


def default_model(
    dataset: str, label: str | None, present: Mapping[str, Collection[str]]
) -> tuple[str, Model]:
    """`label` lists groups of grades, such as `0-1,2-4`. By default, the data's grades."""
    graded = sorted(set(present.get("grade", ())) & set(ALLOWED["label_grade"]))
    usual = ",".join(graded) if len(graded) > 1 else "0,2"
    text = {None: usual, "grade": usual, "all": "0,1,2,3,4"}.get(label, label) or ""
    spans = [re.fullmatch(r"([0-4])(?:-([0-4]))?", part.strip()) for part in text.split(",")]
    groups = [list(range(int(s[1]), int(s[2] or s[1]) + 1)) if s else [] for s in spans]
    grades = [grade for group in groups for grade in group]
    if len(groups) < 2 or not all(groups) or grades != sorted(set(grades)):
        raise KneemlError(
            f"{dataset} holds radiographs, and {label} names no groups of KL grades. "
            "Give --grades as 0,2 or 0-1,2-4 or all."
        )
    classes = {f"KL-{g[0]}-{g[-1]}" if len(g) > 1 else f"KL-{g[0]}": g for g in groups}
    model = Model(task="xray", datasets=[dataset], label="grade", classes=classes)
    is_usual = label in (None, "grade") or groups == [[0], [2]]
    return "knee-oa" if is_usual else name_by_classes(model), model


def with_features(model: Model, cases: pd.DataFrame, dataset: str) -> Model:
    """It also learns each OARSI feature that these cases have a grade of."""
    graded = [name for name in OARSI_TARGETS if len(labelled(cases, name))]
    if not graded:
        raise KneemlError(
            f"{dataset} has no OARSI grades. They come from OAI's table of readings, or from "
            f"columns named {', '.join(OARSI_TARGETS)}. Give --column jsn_medial=HEADER and so on, "
            "or omit --features."
        )
    return model.model_copy(update={"also": list(dict.fromkeys([*model.also, *graded]))})


def name_by_classes(model: Model) -> str:
    groups = "-".join("".join(map(str, group)) for group in model.classes.values())
    return "knee-oa-" + {"0-1-2-3-4": "grades"}.get(groups, groups)


def rules(cases: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, tuple[pd.Series, str]]:
    """Radiographs need no checks beyond those of every task."""
    return {}


def published(model: Model, layouts: Collection[str]) -> tuple[dict[str, float], str]:
    groups, is_oai = list(model.classes.values()), set(layouts) <= {"OAI crops", "OAI films"}
    if is_oai and groups == [[0], [2]]:
        return {"accuracy": 0.898, "f1": 0.8766}, (
            "The published figures are from Wang et al., arXiv:2304.08364: ViT-B/16 on about 1,060 "
            "OAI knees (±1.8 points). They divided the knees at random, and do not say that a "
            "person's two stayed together."
        )
    if is_oai and len(groups) == 5:
        return {"accuracy": 0.7693}, (
            "The published figure is from Pi et al. 2023, Sci Rep 13:22887: an ensemble of "
            "networks on the OAI crops."
        )
    return {}, ""
