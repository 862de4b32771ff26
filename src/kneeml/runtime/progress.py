"""Progress bars that are lively on a terminal and sparse in a log."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(what: str, total: int, unit: str, hidden: bool = False) -> "tqdm[NoReturn]":
    is_live = sys.stderr.isatty()
    return tqdm(
        desc=what,
        total=total,
        unit=unit,
        mininterval=0.2 if is_live else 60,
        delay=0.5 if is_live else 60,
        leave=False,
        maxinterval=60,
        smoothing=0,
        disable=hidden,
    )
