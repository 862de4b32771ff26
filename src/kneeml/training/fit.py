"""Fitting an objective with Lightning, and keeping its best epoch."""

import logging
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException

from kneeml.errors import KneemlError, TrainingFailed
from kneeml.models.objective import Objective
from kneeml.training.batches import Cases, EpochSampler, loader
from kneeml.training.checkpoints import StraightToDisk
from kneeml.training.hardware import gpu_count, keep_freed_memory, precision_for
from kneeml.training.module import Module, OnEpoch
from kneeml.training.progress import Progress
from kneeml.training.ranks import Ranks, cluster_for
from kneeml.training.scores import Scores
from kneeml.training.timing import time_step, work_in
from kneeml.workspace.params.base import Scale, Train

ONE_DEVICE = Scale()


@dataclass(frozen=True)
class Fitted:
    objective: Objective
    """On the CPU, in evaluation mode, with the best epoch's weights."""
    history: list[Scores]
    best_epoch: int
    """Counted from 1. It is 0 where the weights that training began with were kept."""
    hardware: str
    start: Scores
    """Of those weights, if they were a whole trained model's."""
    chosen_by: str
    """The criterion's name. In the scores, `val_` stands before it."""


def fit(
    create: Callable[[], Objective],
    train: Cases,
    val: Cases,
    params: Train,
    on_epoch: OnEpoch | None = None,
    checkpoint: Path | None = None,
    scale: Scale = ONE_DEVICE,
    median: bool = False,
) -> Fitted:
    """Seed, create the objective and train it. `on_epoch` gets each epoch's number and scores.

    `checkpoint` is written after each epoch, and resumed from if it is there. With several ranks,
    Lightning runs this whole program again for each, and only the first returns.

    An objective that begins trained keeps its weights unless an epoch beats them. `median` says
    that its package will call the median class. The `guides` of `val` may give its cases' sites.
    """
    if len(set(train.labels)) < 2 or len(set(val.labels)) < 2:
        raise KneemlError(
            "Training and validation data must both hold two classes or more. Add cases."
        )
    gpus, ranks = gpu_count(), scale.devices * scale.nodes
    if 0 < gpus < scale.devices or ranks > len(val):
        raise KneemlError(
            "params.yaml: scale.devices asks for more than there are GPUs or validation cases. "
            "Lower it."
        )
    for library in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    keep_freed_memory()
    torch.manual_seed(params.seed)
    params = params.model_copy(update={"precision": (precision := precision_for(params.precision))})

    objective = create()
    objective.fixed_shapes = bool(gpus) or scale.compile
    module = Module(objective, (train, val), params, on_epoch, checkpoint, scale.compile, median)
    saved = checkpoint if checkpoint and checkpoint.exists() else None
    cluster = cluster_for(scale)
    trainer = lightning.Trainer(
        accelerator="cuda" if gpus else "cpu",
        devices=scale.devices,
        num_nodes=scale.nodes,
        strategy="auto" if ranks == 1 else Ranks(),
        use_distributed_sampler=False,
        plugins=[StraightToDisk(), cluster] if cluster else StraightToDisk(),
        precision=precision,
        benchmark=bool(gpus),
        max_epochs=params.epochs,
        accumulate_grad_batches=params.accumulate,
        callbacks=[Progress(module.history)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        # -1 validates on every case before the first epoch.
        num_sanity_val_steps=-1 if module.objective.begins_trained and not saved else 0,
    )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            trainer.fit(module, ckpt_path=saved, weights_only=True)
    except SIGTERMException:
        # Lightning would exit with status 0, and DVC would take the stage as done.
        raise KneemlError("Training was stopped. Run `dvc repro` to resume.") from None
    except torch.OutOfMemoryError:
        raise TrainingFailed(
            "Training ran out of memory. In params.yaml, lower batch_size and raise accumulate."
        ) from None

    if ranks > 1:
        trainer.strategy.barrier()
    if not trainer.is_global_zero:
        sys.exit()
    module.objective.cpu().eval().load_state_dict(module.best_weights)
    hardware = f"{trainer.strategy.root_device.type}, {precision}"
    if trainer.world_size > 1:
        hardware += f", {trainer.world_size} ranks"
    kept = module.best_epoch()
    return Fitted(module.objective, module.history, kept, hardware, module.start, module.chosen_by)


def estimate_seconds(objective: Objective, train: Cases, val: Cases, params: Train) -> float:
    """How long `fit` will take, from a few steps. It changes the objective's weights."""
    inputs, labels = next(iter(loader(train, params.batch_size)))
    drawn = len(EpochSampler(train.labels, params.oversample, params.seed, params.epoch_share))
    each = time_step(objective, inputs, labels, params) / len(labels)
    return each * work_in(drawn, len(val), params.epochs)
