"""What the training loop needs to know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Size, Tensor, nn

Groups = list[list[int]]
"""The labels of each class."""
MAX_SITES = 64
"""That have thresholds of their own. Smaller ones share the last."""


class Objective(nn.Module, ABC):
    """A network and its loss. In evaluation mode, `forward` is what gets packaged."""

    outputs: tuple[str, ...] = ("logits",)
    """Names of the tensors that `forward` returns. Each target's logits come first."""
    views: Sequence[str] = ()
    """Names of an input's parts, if it has any."""
    fixed_shapes = False
    """Whether `loss` does some spare work so that no shape depends on a value, as a GPU needs."""
    begins_trained = False
    """Whether all its weights, the classifier's too, were taken from a trained model."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """From a batch of preprocessed arrays to logits, and whatever else answers carry."""

    @abstractmethod
    def loss(self, inputs: Tensor, labels: Tensor, *guides: Tensor) -> Tensor:
        """The training loss of a batch, augmentation included. `guides` are those of `Cases`.

        With further targets, `labels` has a column for each target, and -1 where one is not given.
        """

    @abstractmethod
    def depth(self, parameter: str) -> int:
        """How many layers below the classifier the named parameter lies; 0 for its own."""

    @abstractmethod
    def taps(self) -> tuple[nn.Module, nn.Module]:
        """The layer at whose output the evidence is weighed, and the classifier."""

    @abstractmethod
    def heat(self, maps: Tensor, gradients: Tensor, shape: Size) -> Tensor:
        """From that output and its gradients to a heat map of the inputs' shape."""

    def key_area(self, shape: Size) -> Tensor | None:
        """Where in one input the method expects the evidence, if it says."""
        return None
