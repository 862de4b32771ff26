"""Packages that an earlier release made. Each runs the code that it carries."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import Refusal
from kneeml.runtime.answer import Answer, Finding
from kneeml.runtime.bundle import BUNDLE, ID_FILE, Bundle, has_changed
from kneeml.runtime.calibration import Floats
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.errors import Notice
from kneeml.runtime.hashing import hash_code, hash_files
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import Settings

_SIDE_DOUBTS = {
    text: Notice(code, text)
    for code, text in [
        ("side_unclear", "the side is hard to read from the image"),
        ("side_image", "it looks like the other side than was stated, or is already mirrored"),
    ]
}
"""Release 2's words, which had no code. A study's table compares no such knee."""


def hash_package(package: Path) -> str:
    """The id that its files give. In format 1, the settings did not state the code's hash."""
    is_format_1 = Settings.load(package / BUNDLE).format == 1
    code = [package / "code", package / "entry.py"] if is_format_1 else []
    return hash_files(package / BUNDLE, *code, without=ID_FILE)


def code_folder(package: Path) -> Path:
    # Python's caches can outlast the code of an earlier export to the same folder.
    markers = list(package.glob("code/kneeml_*/__init__.py"))
    if len(markers) != 1:
        raise has_changed(package)
    return markers[0].parent.absolute()


def older_predictor(package: Path, bundle: Bundle, threads: int) -> Predictor | None:
    """None if the package carries today's code, or no code."""
    if bundle.settings.format == 1:
        return _format_1_predictor(code_folder(package), bundle, threads)
    if not bundle.settings.code or bundle.settings.code == hash_code():
        return None
    return _PackagedPredictor(code_folder(package), bundle, threads)


class _PackagedPredictor(Predictor):
    """From format 2 on: the package's own predictor, with today's types going in and out."""

    def __init__(self, code: Path, bundle: Bundle, threads: int) -> None:
        _import_as(top := f"kneeml_{hashlib.sha256(bytes(code)).hexdigest()[:16]}", code)
        bundles, predictors, self._cases = (
            import_module(f"{top}.runtime.{name}") for name in ("bundle", "predictor", "case")
        )
        self._packaged = predictors.Predictor(bundles.Bundle.load(bundle.folder), threads)
        self.model_id, self.settings = bundle.id, bundle.settings
        self.preprocessor, self.columns = self._packaged.preprocessor, self._packaged.columns

    def predict(self, case: Case) -> list[Answer]:
        # Today's case would raise today's refusals, which that code takes for its own faults.
        files = self._cases.Contents({name: case.content(name) for name in case.files})
        answers = self._packaged.predict(self._cases.Case(files, case.options, case.source))
        return [self._as_today(vars(answer)) for answer in answers]

    def run(self, array: NDArray[np.uint8]) -> dict[str, Floats]:
        return dict(self._packaged.run(array))

    def _as_today(self, values: dict[str, Any]) -> Answer:
        known = {field.name: values[field.name] for field in fields(Answer) if field.name in values}
        # Whatever that code's rule, nothing is confident unless the bundle records what was shown.
        known["confident"] = values["confident"] and self.settings.confidence is not None
        known["also"] = {name: Finding(**vars(one)) for name, one in values["also"].items()}
        known["warnings"] = tuple(_SIDE_DOUBTS.get(text, text) for text in values["warnings"])
        return Answer(**known)


def _format_1_predictor(code: Path, bundle: Bundle, threads: int) -> Predictor:
    """Today's predictor, with the package's preprocessing and the columns of its server."""
    # Its imports name its folder, which may have been loaded from a package that is gone.
    for name in [name for name in sys.modules if name.startswith(code.name)]:
        del sys.modules[name]
    _import_as(code.name, code)
    settings, classes = bundle.settings, bundle.settings.target.classes
    predictor = Predictor(bundle, threads, _Format1Preprocessor(code.name, settings.task))
    predictor.columns = [
        *import_module(f"{code.name}.serving.predictor").FIELDS,
        *(f"probability_{name}" for name in classes if len(classes) > 2),
        *predictor.preprocessor.fields(settings.preprocess),
    ]
    return predictor


class _Format1Preprocessor:
    def __init__(self, top: str, task: str) -> None:
        self._module = old = import_module(f"{top}.{task}.inference.prepare")
        self.OPTIONS, self.REQUIREMENTS = old.OPTIONS, old.REQUIREMENTS
        self.inputs, self.fields, self.shape = old.inputs, old.fields, old.shape

    def prepare(self, case: Case, settings: Mapping[str, Any]) -> list[Prepared]:
        files = {name: content for name, content in case.files.items() if content}
        try:
            parts = self._module.prepare(self._module.Case(files, case.options), settings)
        except self._module.Refusal as refusal:
            raise Refusal(str(refusal)) from None
        return [Prepared(part.array, part.fields, part.warnings) for part in parts]


def _import_as(name: str, folder: Path) -> None:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, module_from_spec(spec))
