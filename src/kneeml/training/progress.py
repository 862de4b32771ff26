"""One bar over all epochs, so that the time left is the whole training's."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from kneeml.runtime.progress import progress_bar


class Progress(Callback):
    def __init__(self, history: list[dict[str, float]]) -> None:
        self.history = history

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epochs = (trainer.max_epochs or 1) - len(self.history)
        total = int(trainer.num_training_batches) * epochs
        self.bar = progress_bar("Training", total, "batch", hidden=not trainer.is_global_zero)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = "  ".join(f"{name} {value:.4f}" for name, value in self.history[-1].items())
        self.bar.set_postfix_str(f"epoch {len(self.history)}: {scores}", refresh=False)

    def on_exception(self, *_: Any, **__: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.bar.close()
