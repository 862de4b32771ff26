"""Fitting an objective with Lightning, and keeping its best epoch."""

import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn.functional import cross_entropy
from torchmetrics.functional.classification import multiclass_auroc

from kneeml.errors import KneemlError, TrainingFailed
from kneeml.params.base import Train
from kneeml.training.batches import Cases, EpochSampler, loader
from kneeml.training.objective import Objective
from kneeml.training.optimiser import create_optimiser, rate_factor
from kneeml.training.progress import Progress

Scores = dict[str, float]
OnEpoch = Callable[[int, Scores], None]


@dataclass(frozen=True)
class Fitted:
    objective: Objective
    """On the CPU, in evaluation mode, with the best epoch's weights."""
    history: list[Scores]
    best_epoch: int
    """Counted from 1."""
    hardware: str


def fit(
    create: Callable[[], Objective],
    train: Cases,
    val: Cases,
    params: Train,
    on_epoch: OnEpoch | None = None,
) -> Fitted:
    """Seed, create the objective and train it. `on_epoch` gets each epoch's number and scores."""
    if len(set(train.labels)) < 2 or len(set(val.labels)) < 2:
        raise KneemlError(
            "Training and validation data must both hold two classes or more. Add cases."
        )
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.manual_seed(params.seed)
    if params.precision == "auto":
        params = params.model_copy(update={"precision": _fastest_precision()})
    assert params.precision != "auto"

    module = _Module(create(), params, on_epoch)
    trainer = lightning.Trainer(
        accelerator="cuda" if torch.cuda.is_available() else "cpu",
        devices=1,
        precision=params.precision,
        max_epochs=params.epochs,
        accumulate_grad_batches=params.accumulate,
        callbacks=[Progress(module.history)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    sampler = EpochSampler(train.labels, params.oversample, params.seed, params.epoch_share)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            trainer.fit(
                module, loader(train, params.batch_size, sampler), loader(val, params.batch_size)
            )
    except SIGTERMException:
        # Lightning would exit with status 0, and DVC would take the stage as done.
        raise KneemlError("Training was stopped. Run `dvc repro` to train again.") from None
    except torch.OutOfMemoryError:
        raise TrainingFailed(
            "Training ran out of memory. In params.yaml, lower batch_size and raise accumulate."
        ) from None

    module.objective.cpu().eval().load_state_dict(module.best_weights)
    hardware = f"{trainer.strategy.root_device.type}, {params.precision}"
    return Fitted(module.objective, module.history, module.best_epoch(), hardware)


def estimate_seconds(objective: Objective, train: Cases, val: Cases, params: Train) -> float:
    """How long `fit` will take, from two steps. It changes the objective's weights."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    precision = _fastest_precision() if params.precision == "auto" else params.precision
    inputs, labels = (part.to(device) for part in next(iter(loader(train, params.batch_size))))
    optimiser = create_optimiser(objective.to(device), params)
    for _ in range(2):
        start = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=precision != "32-true"):
            loss = objective.loss(inputs, labels)
        loss.backward()
        optimiser.step()
        loss.item()  # Waits for a GPU.
    drawn = len(EpochSampler(train.labels, params.oversample, params.seed, params.epoch_share))
    # A validation case has no backward pass, which is two thirds of a step.
    return (time.perf_counter() - start) / len(labels) * (drawn + len(val) / 3) * params.epochs


def _fastest_precision() -> str:
    if torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    # Emulated bf16 is slower than fp32.
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"


class _Module(lightning.LightningModule):
    def __init__(self, objective: Objective, params: Train, on_epoch: OnEpoch | None) -> None:
        super().__init__()
        self.objective, self.params, self.on_epoch = objective, params, on_epoch
        self.history: list[Scores] = []
        self.best_weights: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._validated: list[tuple[Tensor, Tensor]] = []

    def best_epoch(self) -> int:
        ranks = [(scores["val_auc"], -scores["val_loss"]) for scores in self.history]
        return ranks.index(max(ranks)) + 1

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimiser = create_optimiser(self.objective, self.params)
        steps = int(self.trainer.estimated_stepping_batches)
        factor = partial(rate_factor, steps=steps, params=self.params)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        # Lightning's own clipping refuses fused optimisers.
        if self.params.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.params.clip, foreach=True)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = self.objective.loss(*batch)
        self._losses.append(loss.detach())
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self._validated.append((self.objective(batch[0])[0].float(), batch[1]))

    def on_validation_epoch_end(self) -> None:
        logits, labels = (torch.cat(parts).cpu() for parts in zip(*self._validated, strict=True))
        if not logits.isfinite().all():
            raise TrainingFailed("Training diverged. Lower learning_rate in params.yaml.")
        probabilities = logits.double().softmax(dim=1)
        scores = {
            "train_loss": torch.stack(self._losses).mean().item(),
            "val_loss": cross_entropy(logits, labels).item(),
            "val_auc": multiclass_auroc(probabilities, labels, logits.shape[1], "none")[
                labels.unique()
            ]
            .mean()
            .item(),
        }
        self._losses, self._validated = [], []
        self.history.append(scores)
        if self.best_epoch() == len(self.history):
            state = self.objective.state_dict()
            self.best_weights = {key: value.to("cpu", copy=True) for key, value in state.items()}
        if self.on_epoch:
            self.on_epoch(len(self.history), scores)
