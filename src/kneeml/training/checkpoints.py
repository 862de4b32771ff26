"""Writing the checkpoint that training resumes from."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO


class StraightToDisk(TorchCheckpointIO):
    """Lightning's own copies it through memory and a second file. Ours is a draft already."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with Path(path).open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:
                # On a full disk, torch goes on to end the file, and that fault hides the first.
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise
