"""Interleaved timings, and the table's rows."""

import time
from statistics import median


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(works, rounds, warm_ups=1):
    """Each work's seconds in each round. Taking turns spreads a machine's moods over all."""
    for work in warm_ups * works:
        work()
    return list(zip(*([seconds(work) for work in works] for _ in range(rounds)), strict=True))


def row(title, above, below, least=None, most=None, unit="s"):
    """The median and the range of each round's ratio, and whether the median meets the goal."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    holds = median(ratios) >= least if least else median(ratios) <= most
    goal = f"{least} or more" if least else f"{most} or less"
    print(
        f"| {title} | {median(above):.3g} / {median(below):.3g} {unit} "
        f"| {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
        f"| {goal} | {'yes' if holds else '**no**'} |",
        flush=True,
    )
