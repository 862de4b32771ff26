"""One case on its way from files to a network, the same in training and in serving."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import Refusal

MAX_FILE_BYTES = 2**29


@dataclass(frozen=True)
class Case:
    files: dict[str, bytes]
    """By input, such as `image`. Inputs that were not given are absent."""
    options: dict[str, str] = field(default_factory=dict)
    """Such as `side`. Options that were not given are absent."""


@dataclass(frozen=True)
class Prepared:
    array: NDArray[np.uint8]
    fields: dict[str, str | int] = field(default_factory=dict)
    """What an answer says of it besides the prediction."""
    warnings: tuple[str, ...] = ()


def read_input(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refusal(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except FileNotFoundError:
        raise Refusal("the file is missing") from None
    except OSError as error:
        raise Refusal(f"the file cannot be read: {error.strerror}") from None
