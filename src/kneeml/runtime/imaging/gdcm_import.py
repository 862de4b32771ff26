"""Importing GDCM safely, whether pydicom does it or a user's program.

GDCM takes a user's folder or module named `dl` or `DLFCN` for that of Python 2, and fails. They are
hidden while it loads. And if GDCM is the first to load the system's zlib, that gets mixed with
GDCM's copy, and the next compression aborts the process. So zlib is loaded here.
"""

import sys
import zlib  # noqa: F401
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

MISTAKEN = ("dl", "DLFCN")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        modules: dict[str, Any] = sys.modules
        imported = {name: modules[name] for name in MISTAKEN if name in modules}
        modules.update(dict.fromkeys(MISTAKEN))
        try:
            super().exec_module(module)
        finally:
            for name in MISTAKEN:
                del modules[name]
            modules.update(imported)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "gdcm" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def guard_gdcm() -> None:
    """This does not load it, so a command that reads no image starts no later for it."""
    sys.meta_path.insert(0, _Finder())
