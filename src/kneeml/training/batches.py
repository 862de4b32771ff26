"""Batches from arrays that stay on disk, or on a GPU that has room for them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from kneeml.data.arrays import Arrays
from kneeml.training.hardware import gpu_count

RESIDENT_SHARE = 0.25
"""Of a card's free memory, the most that cases may take."""
CASES_IN_A_COPY = 128


@dataclass(frozen=True)
class Cases(Dataset[tuple[Tensor, ...]]):
    """Some rows of the arrays, and their classes, numbered from 0."""

    arrays: Arrays
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    views: list[int] | None = None
    """Which parts of each case to take, if not all."""
    chances: NDArray[np.float64] | None = None
    """Of being drawn, if they differ."""
    also: NDArray[np.int64] | None = None
    """A column for each further label, with -1 where it is not given."""
    guides: tuple[NDArray[Any], ...] = ()
    """What else the loss takes of each case: its site's number, then its teachers' answer."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        case = self.arrays[self.rows[index]]
        label = self.labels[index]
        labels = label if self.also is None else np.append(label, self.also[index])
        parts = case[self.views or ...], labels, *(guide[index] for guide in self.guides)
        return tuple(map(torch.tensor, parts))


class EpochSampler(Sampler[int]):
    """Every case once, and bootstrap draws that bring each class up to the largest.

    An epoch is `share` of such a round, and goes on where the last one stopped. So no case comes
    again before all of its class have come. With `chances`, it is drawn by those instead.
    """

    def __init__(
        self,
        labels: NDArray[np.int64],
        oversample: bool,
        seed: int,
        share: float = 1,
        chances: NDArray[np.float64] | None = None,
    ) -> None:
        self.labels, self.chances = labels, chances
        self.members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.least = max(map(len, self.members)) if oversample else 0
        self.round_size = sum(max(len(group), self.least) for group in self.members)
        self.seed, self.epoch, self.share = seed, 0, share

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.share * self.round_size)

    def __iter__(self) -> Iterator[int]:
        if self.chances is not None:
            random = np.random.default_rng([self.seed, self.epoch])
            return map(int, random.choice(len(self.chances), len(self), p=self.chances))
        # One seed gives as many rounds as an epoch needs, so an epoch spans two seeds at most.
        count = math.ceil(self.share)
        first, start = divmod(self.epoch * len(self), count * self.round_size)
        randoms = [np.random.default_rng([self.seed, number]) for number in (first, first + 1)]
        rounds = [self._round(random) for random in randoms for _ in range(count)]
        return map(int, np.concatenate(rounds)[start : start + len(self)])

    def _round(self, random: np.random.Generator) -> NDArray[np.int64]:
        extras = [random.choice(group, max(self.least - len(group), 0)) for group in self.members]
        order = random.permutation(np.concatenate(self.members + extras))
        for group, extra in zip(self.members, extras, strict=True):
            if len(extra):
                places = self.labels[order] == self.labels[group[0]]
                order[places] = np.append(random.permutation(group), extra)
        return order


class RankSampler(Sampler[int]):
    """One rank's batches of an epoch, which are dealt out to the ranks in turn.

    Every rank must take as many steps, so the epoch's first cases fill its last round.
    """

    def __init__(self, whole: EpochSampler, batch_size: int, rank: int, ranks: int) -> None:
        self.whole, self.rank, self.set_epoch = whole, rank, whole.set_epoch
        self.shape = math.ceil(len(whole) / (ranks * batch_size)), ranks, batch_size

    def __len__(self) -> int:
        return self.shape[0] * self.shape[2]

    def __iter__(self) -> Iterator[int]:
        return map(int, np.resize(list(self.whole), self.shape)[:, self.rank].flat)


def loader(
    cases: Cases, batch_size: int, sampler: Iterable[int] | None = None
) -> DataLoader[tuple[Tensor, ...]]:
    """A loader that never drops a short batch. Workers pay only when a GPU does the computing."""
    gpu = gpu_count() > 0
    return DataLoader(
        cases,
        batch_size=batch_size,
        sampler=sampler,
        num_workers=4 if gpu else 0,
        persistent_workers=gpu,
        pin_memory=gpu,
    )


class Resident:
    """A loader's batches, from cases that were copied to the device once."""

    batch_sampler = None  # Lightning asks for it wherever there is a `sampler`.

    def __init__(
        self, cases: Cases, batch_size: int, sampler: Iterable[int], device: torch.device
    ) -> None:
        self.batch_size, self.sampler = batch_size, sampler
        self.parts = [part.new_empty(len(cases), *part.shape, device=device) for part in cases[0]]
        # Each copy waits for the card, so one takes many cases.
        for number, batch in enumerate(DataLoader(cases, CASES_IN_A_COPY)):
            for held, part in zip(self.parts, batch, strict=True):
                held.split(CASES_IN_A_COPY)[number].copy_(part)

    def __len__(self) -> int:
        return math.ceil(length_hint(self.sampler) / self.batch_size)

    def __iter__(self) -> Iterator[list[Tensor]]:
        order = torch.tensor(list(self.sampler), device=self.parts[0].device)
        return ([part[rows] for part in self.parts] for rows in order.split(self.batch_size))


def batches_on(
    device: torch.device, cases: Cases, batch_size: int, sampler: Iterable[int]
) -> Iterable[Sequence[Tensor]]:
    size = len(cases) * cases[0][0].nbytes
    if device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
        return Resident(cases, batch_size, sampler, device)
    return loader(cases, batch_size, sampler)
