"""Errors that are the user's to fix, and how they are shown."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STORES = ("mlflow.exceptions", "sqlalchemy.exc", "botocore.exceptions", "boto3.exceptions")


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
    """End the program with the message alone when the fault is in its input or a store."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A file's name can hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (KneemlError, OSError) as error:
        remedy = ". Make room, and run it again." * (getattr(error, "errno", 0) in NO_ROOM)
        sys.exit(f"Error: {error}{remedy}")
    except Exception as error:
        # By name, since importing these libraries takes seconds.
        if type(error).__module__ not in _STORES:
            raise
        cause = str(error).partition("\n")[0]
        sys.exit(f"Error: a store failed: {cause}. Check its disk or server, and run it again.")
