"""The two ways of adapting that change an X-ray model's weights: a new head, and fine-tuning."""

import copy
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import nn

from kneeml.evaluation.intervals import Floats
from kneeml.files import write_whole
from kneeml.models.objective import Objective
from kneeml.models.sspe.loss import ordinal_targets
from kneeml.models.sspe.objective import Grading
from kneeml.pipeline.adaptation.local import FOLDS, Chosen, Local
from kneeml.runtime.views import views_of
from kneeml.training.batches import Cases
from kneeml.training.fit import fit

HEAD_PRIOR = 3.0
"""How far, in log-odds, a new head is expected to move a typical case."""
KNEES_SEEN, PASSES = 1200, (2, 10)
"""Fine-tuning sees about so many knees, in at least and at most so many passes."""
FINE_TUNING_RECIPE = {
    "train.epochs": 1,
    "train.batch_size": 8,
    "train.accumulate": 1,
    "train.schedule": "cosine",
    "train.warmup": 0.1,
    "train.oversample": False,
    "exchange.candidates": 0,
}
RATE_SHARE = 0.5
"""Of the learning rate that the model was trained with."""


class Retraining:
    def __init__(self, start: Grading, local: Local, work: Path) -> None:
        self.start, self.local, self.work = start, local, work
        label = f"label_{local.settings.target.name}" if start.recipe.all_grades else "truth"
        self.labels = local.cases[label].to_numpy(np.int64)

    def head_logits(self, learn: Chosen) -> Floats:
        """Of every case, under a head that has learnt from the chosen ones."""
        weight, bias = self._fit_head(learn)
        return self.start.to_classes(torch.tensor(self._features @ weight.T + bias)).numpy()

    def with_head(self) -> Objective:
        objective = copy.deepcopy(self.start)
        weight, bias = self._fit_head(np.ones(len(self.labels), bool))
        state = {"weight": torch.tensor(weight), "bias": torch.tensor(bias)}
        objective.taps()[1].load_state_dict(state)
        return objective

    def fine_tuned_logits(self, held: Chosen, fold: int) -> Floats:
        """Of one fold's cases, after learning from the others. They are kept, for resuming."""
        print(f"Fine-tuning without fold {fold + 1} of {FOLDS}.", flush=True)
        if not (kept := self.work / f"fold-{fold}.safetensors").exists():
            logits = self._logits_and_features(self.fine_tuned(~held), np.flatnonzero(held))[0]
            write_whole(kept, save({"logits": torch.tensor(logits)}))
        return load_file(kept)["logits"].numpy()

    @cached_property
    def _features(self) -> Floats:
        return self._logits_and_features(self.start, np.arange(len(self.labels)))[1]

    def _logits_and_features(
        self, objective: Objective, rows: NDArray[np.int64]
    ) -> tuple[Floats, Floats]:
        """The logits of these cases, and the features that the classifier read."""
        logits, features = [], []
        hook = objective.taps()[1].register_forward_pre_hook(
            lambda _, given: features.append(given[0].mean(dim=0))
        )
        with hook, torch.no_grad():
            for row in rows:
                views = torch.tensor(
                    views_of(self.local.arrays[row], self.local.settings.test_views)
                )
                logits.append(objective(views)[0].mean(dim=0))
        return torch.stack(logits).double().numpy(), torch.stack(features).double().numpy()

    def _fit_head(self, learn: Chosen) -> tuple[Floats, Floats]:
        old = self.start.taps()[1]
        assert isinstance(old, nn.Linear)
        labels = torch.tensor(self.labels[learn])
        targets = ordinal_targets(labels, old.out_features, self.start.recipe.loss)
        soft = targets.numpy() if targets.ndim == 2 else np.eye(old.out_features)[targets]
        weight, bias = (part.detach().double().numpy() for part in (old.weight, old.bias))
        return fit_head(self._features[learn], soft, weight, bias)

    def fine_tuned(self, learn: Chosen) -> Objective:
        passes = float(np.clip(KNEES_SEEN / len(self.labels), *PASSES))
        rate = RATE_SHARE * self.start.recipe.train.learning_rate
        recipe = self.start.recipe.changed(
            FINE_TUNING_RECIPE | {"train.epoch_share": passes, "train.learning_rate": rate}
        )
        rows = np.flatnonzero(learn)
        # All passes form one epoch, so no held-out case helps to pick one. These only fill the
        # loop's need for validation cases.
        few = rows[np.unique(self.local.truth[rows], return_index=True)[1]]
        return fit(
            lambda: Grading(copy.deepcopy(self.start.network), recipe, self.start.groups).train(),
            Cases(self.local.arrays, rows, self.labels[rows]),
            Cases(self.local.arrays, few, self.local.truth[few]),
            recipe.train,
        ).objective


def fit_head(
    features: Floats, targets: Floats, weight: Floats, bias: Floats
) -> tuple[Floats, Floats]:
    """Logistic regression, drawn towards the old head so that few cases change it little."""
    mean = features.mean(axis=0)
    size = float(np.sqrt(((features - mean) ** 2).sum(axis=1).mean())) or 1.0
    inputs = np.c_[(features - mean) / size, np.ones(len(features))]
    old = features @ weight.T + bias

    def loss(point: Floats) -> tuple[float, Floats]:
        change = point.reshape(len(bias), -1)
        logs = log_softmax(old + inputs @ change.T, axis=1)
        gradient = (np.exp(logs) - targets).T @ inputs + change / HEAD_PRIOR**2
        return -(targets * logs).sum() + (point**2).sum() / HEAD_PRIOR**2 / 2, gradient.ravel()

    start = np.zeros(len(bias) * inputs.shape[1])
    change = minimize(loss, start, jac=True, method="L-BFGS-B").x.reshape(len(bias), -1)
    added = change[:, :-1] / size
    return weight + added, bias + change[:, -1] - added @ mean
