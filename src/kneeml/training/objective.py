"""What the training loop needs to know of a task."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Objective(nn.Module, ABC):
    """A network and its loss. In evaluation mode, `forward` is what gets packaged."""

    outputs: tuple[str, ...] = ("logits",)
    """Names of the tensors that `forward` returns."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """From a batch of preprocessed arrays to logits, and whatever else answers carry."""

    @abstractmethod
    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """The training loss of a batch, augmentation included."""

    @abstractmethod
    def depth(self, parameter: str) -> int:
        """How many layers below the classifier the named parameter lies; 0 for its own."""
