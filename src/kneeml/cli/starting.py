"""Starting `predict` quickly. For one film, loading libraries takes far longer than grading."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from types import ModuleType
from typing import Any

UNUSED = {
    # pandas and pydicom load these if they can. The light install does without them.
    "pyarrow": None,
    "requests": None,
    # The JPEG files that need it are decoded in another process.
    "gdcm": None,
    # pydicom searches its folders for every one of its sample files.
    "pydicom.examples": ModuleType("examples"),
}


@contextmanager
def lean_imports() -> Iterator[None]:
    """Libraries that are imported within skip what scoring never uses. It can be imported later."""
    modules: dict[str, Any] = sys.modules
    hidden = {name: stand_in for name, stand_in in UNUSED.items() if name not in modules}
    modules.update(hidden)
    # Each search for plugins reads a file of every installed package.
    search, every = metadata.entry_points, cache(metadata.entry_points)
    metadata.entry_points = lambda **group: every().select(**group)  # type: ignore[assignment]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        metadata.entry_points = search
        for name in hidden:
            del modules[name]
