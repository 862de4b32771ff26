"""Errors, by whose they are to fix, and the notices that an answer carries."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

LOG = logging.getLogger("kneeml")


class Notice(str):
    """A warning, or the reason for a refusal. Its words may change, and its `code` never does."""

    code: str

    def __new__(cls, code: str, words: str) -> "Notice":
        notice = super().__new__(cls, words)
        notice.code = code
        return notice

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Notice, (self.code, str(self))


class KneemlError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


class Refusal(KneemlError):
    """One case cannot be used. The message is its reason, and the other cases go on."""

    code = "bad_input"
    """Unless the cause is a `Notice`, which has its own."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        words = f"{cause}; {remedy}" if remedy else cause
        super().__init__(words)
        self.cause, self.reason = cause, Notice(getattr(cause, "code", self.code), words)


class Irrelevant(Refusal):
    """A sound file that shows something else, such as a hand."""

    code = "irrelevant"


@contextmanager
def refusing(cause: str, remedy: str = "") -> Iterator[None]:
    """For calls into decoders, which raise many kinds of error on damaged data."""
    try:
        yield
    except Refusal:
        raise
    except Exception:
        raise Refusal(cause, remedy) from None


def log_internal(error: BaseException) -> str:
    """Log where it happened, and name its kind. Its message could quote a patient's details."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    LOG.error("Traceback of an internal error:\n%s%s", frames, type(error).__name__)
    return f"unexpected {type(error).__name__}"
