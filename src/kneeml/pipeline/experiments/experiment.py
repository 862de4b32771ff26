"""A row of a table: its learning rate is chosen on validation data, and then its seeds train."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kneeml.evaluation.intervals import Estimate, Statistic
from kneeml.pipeline.experiments.runs import Run, out_of_fold
from kneeml.pipeline.experiments.tables import Row
from kneeml.training.fit import estimate_seconds
from kneeml.training.timing import work_in

RATE_FACTORS = (3, 1 / 3, 9, 1 / 9)
"""Of a row's own rate, which is always tried. A larger grid holds each smaller one."""


def rate_grid(rate: float, count: int) -> list[float]:
    others = [min(float(f"{rate * factor:.2g}"), 1.0) for factor in RATE_FACTORS[: count - 1]]
    return list(dict.fromkeys([rate, *others]))


@dataclass(frozen=True)
class Experiment:
    row: Row
    folds: list[Run]
    """With the first seed and the row's own rate. Without cross-validation there is one."""
    seeds: int
    rates: list[float]

    @cached_property
    def grids(self) -> list[list[Run]]:
        """Each fold chooses for itself, since its validation cases are scored in the others."""
        return [
            [run.changed({"train.learning_rate": rate}) for rate in self.rates]
            for run in self.folds
        ]

    @cached_property
    def by_seed(self) -> list[list[Run]]:
        """Each seed has a run for each fold. This trains the grids that are not trained yet."""
        return [list(runs) for runs in zip(*map(self._repeats_of_best, self.grids), strict=True)]

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_seed for run in runs]

    @property
    def scored(self) -> set[int]:
        return {case for run in self.folds for case in run.scored.index}

    @property
    def chosen_rates(self) -> list[float]:
        """One for each fold."""
        return [run.recipe.train.learning_rate for run in self.by_seed[0]]

    def untrained(self) -> Iterator[Run]:
        """Train each before taking the next: the grid decides what follows it."""
        for grid in self.grids:
            yield from (run for run in grid if not run.file.exists())
        yield from (run for run in self.runs if not run.file.exists())

    def trainings_left(self) -> int:
        count = 0
        for grid in self.grids:
            if waiting := sum(not run.file.exists() for run in grid):
                count += waiting + self.seeds - 1
            else:
                count += sum(not run.file.exists() for run in self._repeats_of_best(grid))
        return count

    def seconds_each(self) -> float:
        """From a timed step, with the passes over the validation and the scored cases."""
        run = self.folds[0]
        train, val = run.recipe.train, run.data.cases(run.data.val)
        objective = run.data.objective(run.recipe, pretrained=False)
        fitting = work_in(run.drawn, len(val), train.epochs)
        scoring = work_in(0, len(val) + len(run.scored), 1)
        return estimate_seconds(objective, run.learnt, val, train) * (1 + scoring / fitting)

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        """Means over the seeds."""
        seeds = [out_of_fold(runs).statistics for runs in self.by_seed]
        return {key: Statistic.over([seed[key] for seed in seeds]) for key in seeds[0]}

    def lead_over(self, other: "Experiment", metric: str) -> Estimate | None:
        if other is self or other.scored != self.scored:
            return None
        return self.statistics[metric].minus(other.statistics[metric])

    def _repeats_of_best(self, grid: list[Run]) -> list[Run]:
        best = max(grid, key=lambda run: run.training()["rank"].tolist()) if grid[1:] else grid[0]
        seeds = (best.recipe.train.seed + offset for offset in range(1, self.seeds))
        return [best, *(best.changed({"train.seed": seed % 2**32}) for seed in seeds)]
