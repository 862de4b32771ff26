"""Errors, by whose they are to fix."""

import logging
import traceback

LOG = logging.getLogger("kneeml")


class KneemlError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


class Refusal(KneemlError):
    """One case cannot be used. The message is its reason, and the other cases go on."""


class Irrelevant(Refusal):
    """A sound file that shows something else, such as a hand."""


def log_internal(error: BaseException) -> str:
    """Log where it happened, and name its kind. Its message could quote a patient's details."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    LOG.error("Traceback of an internal error:\n%s%s", frames, type(error).__name__)
    return f"unexpected {type(error).__name__}"
