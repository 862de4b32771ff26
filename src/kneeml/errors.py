"""Errors that are the user's to fix, and how they are shown."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class KneemlError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


class TrainingFailed(KneemlError):
    """A recipe diverged or ran out of memory. In a search, that trial fails alone."""


class Refusal(KneemlError):
    """One case cannot be used. The message is its reason, and the other cases go on."""


class Irrelevant(Refusal):
    """A sound file that shows something else, such as a hand."""


@contextmanager
def without_traceback() -> Iterator[None]:
    """End the program with the message alone when the fault is in its input or on the disk."""
    try:
        yield
    except (KneemlError, OSError) as error:
        sys.exit(f"Error: {error}")
