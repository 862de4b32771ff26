"""Fusions, single views and encoders on the hard phantom, over three seeds.

Usage: python benchmarks/fusion.py FOLDER [ROW...].
Finished trainings are kept there, so it resumes.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import binary_dilation

from kneeml.data.arrays import Arrays
from kneeml.data.phantoms.hard_exams import draw_hard_exam
from kneeml.evaluation.intervals import Jackknife, Statistic
from kneeml.evaluation.metrics import auc_statistic
from kneeml.files import replacing
from kneeml.models.attribution import attribute
from kneeml.models.fusion.objective import create_objective
from kneeml.runtime.case import Case
from kneeml.runtime.mri.prepare import prepare
from kneeml.training.batches import Cases
from kneeml.training.fit import fit
from kneeml.workspace.params.load import check_values
from kneeml.workspace.params.presets import preset_values

TRAIN, VAL, TEST = np.split(np.arange(800), [240, 300])
SEEDS = range(3)
DEMO = check_values(preset_values("demo")).mri
VIEWS = DEMO.preprocess.views
FUSIONS = ("weighted_concat", "concat", "weighted_mean", "mean", "max", "logistic")
RESNET = {
    "network.encoder": "resnet18",
    "network.weights": "timm/resnet18.a1_in1k",
    "train.learning_rate": 1e-3,
    "train.epochs": 4,
}
# By name: the views, and the changes to the demo's recipe.
VARIANTS = {fusion: (VIEWS, {"network.fusion": fusion}) for fusion in FUSIONS}
VARIANTS |= {f"{view} alone": ([view], {}) for view in VIEWS}
VARIANTS |= {
    f"resnet18, {pooling}": (VIEWS, RESNET | {"network.pooling": pooling})
    for pooling in ("max", "attention")
}


def draw(number):
    """An exam's array, its label, and the voxels on its tear or next to it."""

    def array_of(exam):
        return prepare(Case(exam.views), DEMO.preprocess.model_dump())[0].array

    array = array_of(exam := draw_hard_exam(2, number))
    tear = np.zeros(array.shape, bool)
    if exam.shows_tear and number in TEST:
        change = array.astype(int) - array_of(draw_hard_exam(2, number, healed=True))
        for index, view in enumerate(VIEWS):
            if view in exam.shows_tear:
                core = change[index] > change[index].max() / 2
                tear[index] = binary_dilation(core, np.ones((1, 3, 3)), iterations=2)
    return array, int(exam.labels["acl"]), tear


def kept(file, compute):
    if not file.exists():
        with replacing(file) as draft:
            np.savez(draft, *compute())
    return list(np.load(file).values())


def train_and_score(folder, labels, tears, views, changes):
    """The test exams' scores. For each that shows a tear, whether the heat peaks on it."""
    indices = [VIEWS.index(view) for view in views]
    preprocess = DEMO.preprocess.model_copy(update={"views": views})
    recipe = DEMO.recipe.changed(changes)
    section = DEMO.model_copy(update={"preprocess": preprocess, "recipe": recipe})
    arrays = Arrays(folder / "arrays.npy")
    cases = (Cases(arrays, rows, labels[rows], indices) for rows in (TRAIN, VAL))
    network = fit(partial(create_objective, section, [[0], [1]]), *cases, recipe.train).objective
    scores, hits = [], []
    for row in TEST:
        exam, tear = torch.tensor(arrays[row][None, indices]), tears[row, indices]
        with torch.no_grad():
            scores.append(network(exam)[0].diff().item())
        if tear.any():
            heat = attribute(network, exam, torch.tensor([1]))[0][0].numpy()
            hits.append(tear.flat[heat.argmax()])
    return scores, hits


def main(folder, names):
    folder.mkdir(exist_ok=True)
    exams = kept(folder / "exams.npz", lambda: zip(*map(draw, range(TEST[-1] + 1)), strict=True))
    arrays, labels, tears = exams
    np.save(folder / "arrays.npy", arrays)
    chance = np.mean([tear.mean() for tear in tears[TEST] if tear.any()])
    print(f"On phantoms. A random voxel lies on the tear in {chance:.1%} of the exams.")
    print("AUC by seed; their mean; the first row's lead; how often the heat peaks on the tear")
    knife, areas = Jackknife(TEST), []
    for name in names:
        views, changes = VARIANTS[name]
        work = partial(train_and_score, folder, labels, tears, views)
        runs = [
            kept(folder / f"{name} {seed}.npz", partial(work, changes | {"train.seed": seed}))
            for seed in SEEDS
        ]
        areas.append(Statistic.over([auc_statistic(labels[TEST], s, knife) for s, _ in runs]))
        area, hits = areas[-1], np.mean([hits for _, hits in runs])
        lead = areas[0].minus(area)
        print(name, area.values[:, 0].round(3), area.estimate(), lead, f"{hits:.0%}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or VARIANTS)
