"""Packages of format 1, from kneeml 0.1. They keep their own preprocessing."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from kneeml.errors import Refusal
from kneeml.runtime.bundle import ID_FILE
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.hashing import hash_files


def hash_release_1(package: Path, bundle: Path) -> str:
    return hash_files(bundle, package / "code", package / "entry.py", without=ID_FILE)


class Release1Preprocessor:
    """The package's own module, with today's types going in and out."""

    def __init__(self, code: str, task: str) -> None:
        self._module = old = import_module(f"{code}.{task}.inference.prepare")
        self.OPTIONS, self.REQUIREMENTS = old.OPTIONS, old.REQUIREMENTS
        self.inputs, self.fields, self.shape = old.inputs, old.fields, old.shape

    def prepare(self, case: Case, settings: Mapping[str, Any]) -> list[Prepared]:
        files = {name: content for name, content in case.files.items() if content}
        try:
            found = self._module.prepare(self._module.Case(files, case.options), settings)
        except self._module.Refusal as refusal:
            raise Refusal(str(refusal)) from None
        return [Prepared(part.array, part.fields, part.warnings) for part in found]
