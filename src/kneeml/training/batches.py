"""Batches from arrays that stay on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler


@dataclass(frozen=True)
class Cases(Dataset[tuple[Tensor, Tensor]]):
    """Some rows of a .npy file, and their classes, numbered from 0."""

    arrays: Path
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        # Mapping the file anew lets go of the pages that earlier cases touched.
        arrays = np.load(self.arrays, mmap_mode="r")
        return torch.tensor(arrays[self.rows[index]]), torch.tensor(self.labels[index])


class EpochSampler(Sampler[int]):
    """Every case once, and bootstrap draws that bring each class up to the largest."""

    def __init__(self, labels: NDArray[np.int64], oversample: bool, seed: int) -> None:
        self.members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.least = max(map(len, self.members)) if oversample else 0
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return sum(max(len(members), self.least) for members in self.members)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        extra = [random.choice(m, max(self.least - len(m), 0)) for m in self.members]
        return map(int, random.permutation(np.concatenate(self.members + extra)))


def loader(
    cases: Cases, batch_size: int, sampler: EpochSampler | None = None
) -> DataLoader[tuple[Tensor, Tensor]]:
    """A loader that never drops a short batch. Workers pay only when a GPU does the computing."""
    gpu = torch.cuda.is_available()
    return DataLoader(
        cases,
        batch_size=batch_size,
        sampler=sampler,
        num_workers=4 if gpu else 0,
        persistent_workers=gpu,
        pin_memory=gpu,
    )
