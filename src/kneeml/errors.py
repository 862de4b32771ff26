"""Every kind of error: the runtime's, and those that only the pipeline raises."""

import errno

from kneeml.runtime.errors import LOG, Irrelevant, KneemlError, Refusal, log_internal

__all__ = ["LOG", "Irrelevant", "KneemlError", "Refusal", "log_internal"]
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FULL_INSTALL = (
    "It comes with the full install: `pip install -c constraints.txt .` in a clone, or else "
    "`pip install git+URL` with kneeml's repository."
)


class TrainingFailed(KneemlError):
    """A recipe diverged or ran out of memory. In a search, that trial fails alone."""


class InternalError(KneemlError):
    """A fault of kneeml's own, which is already logged. The input may be sound."""
