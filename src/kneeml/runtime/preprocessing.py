"""What a task does to a case before the network, in training and in serving alike."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from .case import Case, Prepared, Unusable
from .settings import TaskName


class Preprocessor(Protocol):
    """`settings` is the task's `preprocess` section, with the `folder` of any trained detector.

    The predictor adds `has_spare_core`, if one case may take more than one thread.
    """

    @property
    def OPTIONS(self) -> Sequence[str]:
        """What a case may state besides its files."""

    @property
    def REQUIREMENTS(self) -> Sequence[str]:
        """The libraries that it imports."""

    def inputs(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of a case's files."""

    def fields(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """The task's own columns of an answer, with their types."""

    def shape(self, settings: Mapping[str, Any]) -> tuple[int, ...]:
        """Of each prepared array."""

    def prepare(self, case: Case, settings: Mapping[str, Any]) -> Sequence[Prepared | Unusable]:
        """Each knee or exam in the case. If none can be used, it raises `Refusal`."""


def preprocessor_for(task: TaskName) -> Preprocessor:
    # Each task needs libraries that the other does not.
    if task == "xray":
        from .xray import prepare as xray

        return xray
    from .mri import prepare as mri

    return mri
