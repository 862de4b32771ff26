"""Fusions against single views, on unseen phantoms, with the demo recipe and three seeds."""

import io
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from kneeml.data.arrays import Arrays
from kneeml.data.phantoms.exams import draw_exam
from kneeml.evaluation.intervals import Jackknife, Statistic
from kneeml.evaluation.metrics import auc_statistic
from kneeml.models.fusion.objective import create_objective
from kneeml.params.load import check_values
from kneeml.pipeline.params_file import preset_values
from kneeml.runtime.case import Case
from kneeml.runtime.mri.prepare import prepare
from kneeml.training.batches import Cases
from kneeml.training.fit import fit

TRAIN, VAL, TEST = np.split(np.arange(800), [240, 300])
SEEDS = range(3)
PREPROCESS = check_values(preset_values("demo")).mri.preprocess
VIEWS = PREPROCESS.views
VARIANTS = {fusion: (fusion, VIEWS) for fusion in ("weighted_concat", "concat", "mean")}
VARIANTS |= {f"{view} alone": ("concat", [view]) for view in VIEWS}


def draw(number):
    exam, files = draw_exam(seed=1, number=number), {view: io.BytesIO() for view in VIEWS}
    for view, file in files.items():
        np.save(file, exam.views[view])
    case = Case({view: file.getvalue() for view, file in files.items()})
    marks = ([view in marked for view in VIEWS] for marked in (exam.spoiled, exam.shows_tear))
    return prepare(case, PREPROCESS.model_dump())[0].array, int(exam.labels["acl"]), *marks


def train_and_score(arrays, labels, fusion, views, seed):
    values = preset_values("demo")
    values["mri"]["preprocess"]["views"] = views
    values["mri"]["recipe"]["network"]["fusion"] = fusion
    values["mri"]["recipe"]["train"]["seed"] = seed
    section, arrays = check_values(values).mri, arrays[:, [VIEWS.index(view) for view in views]]
    with TemporaryDirectory() as scratch:
        np.save(path := Path(scratch, "arrays.npy"), arrays)
        cases = (Cases(Arrays(path), rows, labels[rows]) for rows in (TRAIN, VAL))
        network = fit(
            partial(create_objective, section, [[0], [1]]), *cases, section.recipe.train
        ).objective
    with torch.no_grad():
        logits, *weights = network(torch.tensor(arrays[TEST]))
    return logits.diff()[:, 0].numpy(), torch.stack(weights, dim=1).numpy()


if __name__ == "__main__":
    drawn = zip(*map(draw, range(TEST[-1] + 1)), strict=True)
    arrays, labels, spoiled, shows_tear = map(np.array, drawn)
    knife, areas = Jackknife(TEST), {}
    print("On phantoms: AUC by seed; their mean; weighted_concat's lead, with 95% intervals")
    for name, variant in VARIANTS.items():
        runs = [train_and_score(arrays, labels, *variant, seed) for seed in SEEDS]
        area = Statistic.over([auc_statistic(labels[TEST], scores, knife) for scores, _ in runs])
        areas[name] = area
        lead = areas["weighted_concat"].minus(area)
        print(name, area.values[:, 0].round(3), area.estimate(), lead, flush=True)
        if name == "weighted_concat":
            for what, marks in {"spoiled": spoiled[TEST], "shows a tear": shows_tear[TEST]}.items():
                some = marks.any(axis=1) & ~marks.all(axis=1)
                means = [weights[some][marks[some]].mean() for _, weights in runs]
                rest = [weights[some][~marks[some]].mean() for _, weights in runs]
                print(f"  weight if {what}: {np.round(means, 2)}; else {np.round(rest, 2)}")
