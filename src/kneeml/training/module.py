"""An objective as Lightning wants it.

Each batch is seeded by its place in the training. So a resumed run repeats an unbroken one, and
two ranks repeat one that accumulates two batches.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from kneeml.errors import TrainingFailed
from kneeml.evaluation.criterion import choose_criterion
from kneeml.files import replacing
from kneeml.models.objective import Objective
from kneeml.training.batches import Cases, EpochSampler, RankSampler, batches_on
from kneeml.training.optimiser import create_optimiser, rate_factor
from kneeml.training.scores import Scores, best_epoch, validation_scores
from kneeml.workspace.params.base import Train

OnEpoch = Callable[[int, Scores], None]


class Module(lightning.LightningModule):
    def __init__(
        self,
        objective: Objective,
        parts: tuple[Cases, Cases],
        params: Train,
        on_epoch: OnEpoch | None,
        checkpoint: Path | None,
        compiled: bool,
        median: bool,
    ) -> None:
        super().__init__()
        self.objective, self.params = objective, params
        self.averaged = None
        if params.ema_decay:
            update = get_ema_multi_avg_fn(params.ema_decay)
            self.averaged = AveragedModel(objective, multi_avg_fn=update, use_buffers=True)
            self.averaged.requires_grad_(False)
        self._loss = torch.compile(objective.loss, dynamic=False) if compiled else objective.loss
        self.on_epoch, self.checkpoint = on_epoch, checkpoint
        self.train_cases, self.val_cases = parts
        self.median = median
        self.chosen_by = ""
        """The criterion's name, once there are scores."""
        self.start: Scores = {}
        self.history: list[Scores] = []
        self.best_weights: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._validated: list[tuple[Tensor, ...]] = []

    def best_epoch(self) -> int:
        return best_epoch(self.history, self.start, self.chosen_by)

    def _candidate(self) -> torch.nn.Module:
        """What is validated, and may be kept."""
        return self.averaged.module if self.averaged else self.objective

    def train_dataloader(self) -> Iterable[Sequence[Tensor]]:
        params, ranks = self.params, self.trainer.world_size
        labels, size = self.train_cases.labels, params.batch_size
        chances = self.train_cases.chances
        whole = EpochSampler(labels, params.oversample, params.seed, params.epoch_share, chances)
        # A loader's workers draw their first batches before Lightning sets the epoch.
        whole.set_epoch(len(self.history))
        sampler = whole if ranks == 1 else RankSampler(whole, size, self.global_rank, ranks)
        return batches_on(self.device, self.train_cases, size, sampler)

    def val_dataloader(self) -> Iterable[Sequence[Tensor]]:
        indices = range(self.global_rank, len(self.val_cases), self.trainer.world_size)
        return batches_on(self.device, self.val_cases, self.params.batch_size, indices)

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

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        number = batch_idx * self.trainer.world_size + self.global_rank
        place = np.random.SeedSequence([self.params.seed, self.current_epoch, number])
        seed = torch.cuda.manual_seed if self.on_gpu else torch.default_generator.manual_seed
        seed(int(place.generate_state(1)[0]))
        loss = self._loss(*batch)
        self._losses.append(loss.detach())
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.averaged:
            self.averaged.update_parameters(self.objective)

    def validation_step(self, batch: list[Tensor]) -> None:
        labels = batch[1].reshape(len(batch[1]), -1)
        each = self._candidate()(batch[0])[: labels.shape[1]]
        sites = batch[2] if batch[2:] else torch.zeros_like(labels[:, 0])
        self._validated.append((labels, sites, *(logits.float() for logits in each)))

    def on_validation_epoch_end(self) -> None:
        labels, sites, *each = (self._of_all_ranks(p) for p in zip(*self._validated, strict=True))
        if not all(logits.isfinite().all() for logits in each):
            raise TrainingFailed("Training diverged. Lower learning_rate in params.yaml.")
        criterion = choose_criterion(each[0].shape[1], labels[:, 0].numpy(), sites.numpy())
        scores = validation_scores(each, labels, criterion, self.median)
        self.chosen_by = criterion.name
        if self.trainer.sanity_checking:
            self.start = scores
        else:
            train_loss = self._of_all_ranks([torch.stack(self._losses)]).mean().item()
            self.history.append({"train_loss": train_loss} | scores)
        self._losses, self._validated = [], []
        if self.best_epoch() == len(self.history):
            state = self._candidate().state_dict()
            self.best_weights = {key: value.clone() for key, value in state.items()}

    def on_train_epoch_end(self) -> None:
        if self.checkpoint and self.trainer.is_global_zero:
            with replacing(self.checkpoint) as draft:
                self.trainer.save_checkpoint(draft, weights_only=False)
        elif self.checkpoint:
            # The other ranks write nothing, and must join in.
            self.trainer.save_checkpoint(self.checkpoint, weights_only=False)
        self._tell(len(self.history))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(start=self.start, history=self.history, best_weights=self.best_weights)
        checkpoint["chosen_by"] = self.chosen_by

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history += checkpoint["history"]
        self.chosen_by = checkpoint["chosen_by"]
        self.start, self.best_weights = checkpoint["start"], checkpoint["best_weights"]
        self.print(f"Resuming after epoch {len(self.history)}.")
        for epoch in range(1, len(self.history) + 1):
            self._tell(epoch)

    def _tell(self, epoch: int) -> None:
        if self.on_epoch and self.trainer.is_global_zero:
            self.on_epoch(epoch, self.history[epoch - 1])

    def _of_all_ranks(self, parts: tuple[Tensor, ...] | list[Tensor]) -> Tensor:
        gathered = [torch.cat(parts).cpu()] * self.trainer.world_size
        if len(gathered) > 1:
            torch.distributed.all_gather_object(gathered, gathered[0])
        return torch.cat(gathered)
