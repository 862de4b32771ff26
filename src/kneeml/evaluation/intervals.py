"""Intervals that hold on small samples, on knees that come in pairs, and across seeds.

A figure's variance comes from the jackknife, which leaves out one person at a time. That variance
says how many independent cases the sample is worth, and Wilson's score interval is taken for that
number. So 17 of 17 does not shrink to a point, as it does under the bootstrap.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
MAX_GROUPS = 1000
"""More people than this are left out in groups."""
PRIOR_ERRORS = 3
"""With so many errors, the jackknife's variance counts as much as the expected one."""
LEAST_DISAGREEMENT = 0.3
"""The least standard error of a difference, in cases."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def with_limits(estimates: Mapping[str, Estimate], prefix: str = "") -> dict[str, float]:
    """As the columns of a table, or the keys of `metrics.json`."""
    each = (estimate.named(prefix + name) for name, estimate in estimates.items())
    return {key: value for named in each for key, value in named.items()}


@dataclass(frozen=True)
class Statistic:
    """A figure that ends at 1, with all that its interval needs."""

    values: Floats
    """A row for each training run, and a column for each row of `Jackknife.weights`."""
    people: int
    worth: float
    """The number of independent yes-or-no cases that it is expected to be worth."""
    lowest: float = 0

    @staticmethod
    def over(runs: Sequence["Statistic"]) -> "Statistic":
        """The mean of several trainings that were scored on the same cases."""
        return replace(runs[0], values=np.vstack([run.values for run in runs]))

    @property
    def value(self) -> float:
        return float(self.values[:, 0].mean())

    def estimate(self, confidence: float = 0.95) -> Estimate:
        span = 1 - self.lowest
        share, (variance, freedom) = (self.value - self.lowest) / span, _variance(self.values)
        errors, worth = min(share, 1 - share) * self.worth, self.worth
        if errors > 1e-9:
            seen = variance / span**2 / (share * (1 - share))
            worth = (errors + PRIOR_ERRORS) / (errors * seen + PRIOR_ERRORS / self.worth)
        low, high = _wilson(share, worth, critical_t(confidence, freedom))
        return Estimate(self.value, self.lowest + span * low, self.lowest + span * high)

    def minus(self, other: "Statistic", confidence: float = 0.95) -> Estimate:
        """The paired difference from a figure of the same cases."""
        lead, widest = self.value - other.value, 1 - self.lowest
        variance, freedom = _variance(self.values - other.values)
        if variance < 1e-12:  # Every person shows the same difference, which a few can by chance.
            variance = lead**2 / self.worth
        # No disagreement among a few cases does not show that there is none.
        variance = max(variance, (LEAST_DISAGREEMENT / (self.worth + 2)) ** 2)
        reach = critical_t(confidence, min(freedom, max(self.people - 1, 1))) * variance**0.5
        return Estimate(lead, max(lead - reach, -widest), min(lead + reach, widest))


class Jackknife:
    def __init__(self, people: ArrayLike) -> None:
        self.person = np.unique(np.asarray(people, dtype=str), return_inverse=True)[1]
        group = self.person % MAX_GROUPS
        self.weights = (group != np.arange(-1, group.max() + 1)[:, None]).astype(np.int32)
        """Each case's weight. Row 0 is the whole sample, and each other row lacks a person."""

    def statistic(self, values: Floats, among: ArrayLike, worth: float | None = None) -> Statistic:
        """`among` marks the cases that it rests on, which are `worth` so many if independent."""
        sizes = np.bincount(self.person, np.broadcast_to(among, self.person.shape))
        cases = max(sizes.sum(), 1)
        # A person's knees are expected to be halfway between independent and identical.
        clustering = (1 + (sizes**2).sum() / cases) / 2
        expected = (cases if worth is None else worth) / clustering
        return Statistic(values[None], int((sizes > 0).sum()), expected)

    def share(self, is_hit: ArrayLike, among: ArrayLike = True) -> Statistic:
        counted = np.broadcast_to(among, self.person.shape)
        hits = self.weights @ (np.asarray(is_hit) * counted)
        return self.statistic(ratio(hits, self.weights @ counted), counted)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    ratios: Floats = np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)
    return ratios


def _variance(values: Floats) -> tuple[float, float]:
    """Of the mean over runs, with its degrees of freedom.

    Several runs are treated as Obuchowski, Rockette and Hillis treat readers: the spread between
    them is added to the part of the cases' variance that they share.
    """
    without = values[:, 1:][:, np.isfinite(values[:, 1:]).all(axis=0)]
    runs, count = without.shape
    if count < 2:
        return 0.25, np.inf
    covariance = np.atleast_2d(np.cov(without, bias=True)) * (count - 1)
    if runs == 1:
        return float(covariance[0, 0]), np.inf
    shared = max(covariance[~np.eye(runs, dtype=bool)].mean(), 0)
    between = values[:, 0].var(ddof=1) / runs
    total = float(shared + between)
    return total, (runs - 1) * (total / between) ** 2 if between > 1e-18 else np.inf


@lru_cache
def critical_t(confidence: float, freedom: float) -> float:
    """Student's, for a two-sided interval. scipy has it, but is not in the light install."""
    if freedom >= 1e6:
        return NormalDist().inv_cdf((1 + confidence) / 2)
    # As t = sqrt(freedom) tan(angle), its density is a power of the cosine. That falls from 0 on,
    # so Newton's method comes from below and never overshoots.
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.pi**0.5
    angle, step = 0.0, 1.0
    while step > 1e-10 * angle:
        covered = scale * angle * (_WEIGHTS @ np.cos(angle * (_NODES + 1) / 2) ** (freedom - 1))
        angle += (step := (confidence - covered) / (2 * scale * math.cos(angle) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(angle)


def _wilson(share: float, cases: float, z: float) -> tuple[float, float]:
    centre = (cases * share + z**2 / 2) / (cases + z**2)
    reach = z * max(cases * share * (1 - share) + z**2 / 4, 0) ** 0.5 / (cases + z**2)
    return float(np.clip(centre - reach, 0, share)), float(np.clip(centre + reach, share, 1))
