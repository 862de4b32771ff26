"""Progress bars that are lively on a terminal and sparse in a log."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(what: str, total: int, unit: str, hidden: bool = False) -> "tqdm[NoReturn]":
    interval = 0.2 if sys.stderr.isatty() else 60
    return tqdm(
        desc=what,
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=60,
        smoothing=0,
        disable=hidden,
    )
