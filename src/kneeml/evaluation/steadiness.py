"""Steadiness: the share of a model's calls that change with an image, though the knee does not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kneeml.evaluation.intervals import Estimate, Jackknife, Statistic, with_limits


@dataclass(frozen=True, eq=False)
class Steadiness:
    changed: pd.DataFrame
    """A row for each knee, indexed by its person, and a column for each change to its image."""
    refused: pd.DataFrame
    """Those among them that then got no call at all."""
    titles: dict[str, str]
    """Of the changes."""
    left_out: int = 0
    """Knees of the sample that got no call on their unchanged copy."""

    def __len__(self) -> int:
        return len(self.changed)

    @property
    def shares(self) -> dict[str, Estimate]:
        if not len(self):
            return {}
        jackknife = Jackknife(self.changed.index)
        return {key: jackknife.share(self.changed[key]).estimate() for key in self.titles}

    @property
    def mean(self) -> Statistic:
        """Over all the changes."""
        people = np.repeat(self.changed.index.to_numpy(), len(self.titles))
        return Jackknife(people).share(self.changed.to_numpy().ravel())

    def metrics(self) -> dict[str, float]:
        metrics = {"steadiness_cases": len(self), "steadiness_left_out": self.left_out}
        refusals = {f"refused_when_{key}": int(self.refused[key].sum()) for key in self.titles}
        return {**metrics, **with_limits(self.shares, "changed_when_"), **refusals}
