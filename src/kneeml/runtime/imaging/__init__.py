"""Bytes to arrays."""

import sys
from contextlib import suppress
from importlib import import_module

# pydicom imports GDCM, which takes any folder named `dl` for a module of Python 2, and fails.
if "gdcm" not in sys.modules:
    _users_own = sys.modules.pop("dl", None)
    sys.modules["dl"] = None  # type: ignore[assignment]
    with suppress(ImportError):
        import_module("gdcm")
    del sys.modules["dl"]
    if _users_own:
        sys.modules["dl"] = _users_own
