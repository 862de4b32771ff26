"""When an answer is `confident`: only where its accuracy has been shown."""

from dataclasses import dataclass

ACCURACY = 0.85
"""The least that must be shown."""


@dataclass(frozen=True)
class Confidence:
    """What blind-labelled knees, which the model did not learn from, have shown."""

    threshold: float
    """On the probability of the class that is called."""
    right: int
    calls: int
    """Those that reached the threshold, of which so many were right."""
    cases: int
