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
from kneeml.models.layers import freeze_batch_norm
from kneeml.models.objective import Objective
from kneeml.models.sspe.head import THRESHOLD_SCALE, SeverityHead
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
        return self.start.to_classes(self._fit_head(learn)(torch.tensor(self._features))).numpy()

    def with_head(self) -> Objective:
        objective = copy.deepcopy(self.start)
        head = self._fit_head(np.ones(len(self.labels), bool))
        objective.taps()[1].load_state_dict(head.state_dict())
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

    def _fit_head(self, learn: Chosen) -> nn.Module:
        head = copy.deepcopy(self.start.network.head).double().requires_grad_(False)
        if isinstance(head, SeverityHead):
            weight, bias, scale = head.severity.weight, head.thresholds, -THRESHOLD_SCALE
        else:
            weight, bias, scale = head.weight, head.bias, 1
        classes = len(bias) + isinstance(head, SeverityHead)
        targets = ordinal_targets(torch.tensor(self.labels[learn]), classes, self.start.recipe.loss)
        soft = targets.numpy() if targets.ndim == 2 else np.eye(classes)[targets.numpy()]
        fitted = fit_head(self._features[learn], soft, weight.numpy(), scale * bias.numpy())
        weight.copy_(torch.tensor(fitted[0]))
        bias.copy_(torch.tensor(fitted[1] / scale))
        return head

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
        objective = Grading(copy.deepcopy(self.start.network), recipe, self.start.groups).train()
        freeze_batch_norm(objective)
        # These cases have no guides, so no teacher is asked, and all have the head's thresholds.
        return fit(
            lambda: objective,
            Cases(self.local.arrays, rows, self.labels[rows]),
            Cases(self.local.arrays, few, self.local.truth[few]),
            recipe.train,
        ).objective


def fit_head(
    features: Floats, targets: Floats, weight: Floats, bias: Floats
) -> tuple[Floats, Floats]:
    """Logistic regression, drawn towards the old head so that few cases change it little.

    With one row of weights, each bias gives the log-odds of a class against the one below it.
    """
    mean, classes = features.mean(axis=0), targets.shape[1]
    size = float(np.sqrt(((features - mean) ** 2).sum(axis=1).mean())) or 1.0
    inputs, old = (features - mean) / size, features @ weight.T + bias
    is_shared = len(weight) == 1
    to_logits = np.triu(np.ones((classes - 1, classes)), 1) if is_shared else np.eye(classes)

    def loss(point: Floats) -> tuple[float, Floats]:
        change, shift = point[: weight.size].reshape(weight.shape), point[weight.size :]
        logs = log_softmax((old + inputs @ change.T + shift) @ to_logits, axis=1)
        errors = to_logits @ (np.exp(logs) - targets).T
        gradient = np.append((errors.sum(axis=0) if is_shared else errors) @ inputs, errors.sum(1))
        prior = point / HEAD_PRIOR**2
        return -(targets * logs).sum() + prior @ point / 2, gradient + prior

    best = minimize(loss, np.zeros(weight.size + len(bias)), jac=True, method="L-BFGS-B").x
    added = best[: weight.size].reshape(weight.shape) / size
    return weight + added, bias + best[weight.size :] - added @ mean
