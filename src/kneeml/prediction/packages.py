"""Opening a package: an MLflow model that holds a bundle, and a copy of the code that runs it."""

import hashlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from kneeml.errors import KneemlError, log_internal
from kneeml.prediction.packaged import PackagedPredictor
from kneeml.prediction.release1 import Release1Preprocessor, hash_release_1
from kneeml.runtime.bundle import BUNDLE, ID_FILE, Bundle, checked_id, has_changed
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import Settings
from kneeml.serving.code import hash_code

STARTER = Path(__file__).parents[1] / "starter"
"""The model that ships with kneeml. It is a bundle alone, which the installed runtime runs."""
CARD_FILE = "MODEL_CARD.md"


def settings_of(package: Path) -> Settings:
    return Settings.load(package / BUNDLE)


def stated_id(package: Path) -> str:
    return (package / BUNDLE / ID_FILE).read_text()


def open_bundle(package: Path) -> Bundle:
    """It is refused if the bundle or the code has changed."""
    folder, settings = package / BUNDLE, settings_of(package)
    if settings.format == 1:
        return Bundle(folder, settings, checked_id(folder, hash_release_1(package, folder)))
    if settings.code and hash_code(_code_of(package)) != settings.code:
        raise has_changed(package)
    return Bundle.load(folder)


def is_intact(package: Path) -> bool:
    try:
        open_bundle(package)
    except KneemlError:
        return False
    return True


def load_predictor(package: Path, threads: int = 1) -> Predictor:
    """One that runs the package's own code, without the seconds that MLflow takes to load.

    One thread is the default, since scoring cases side by side uses cores better.
    """
    bundle = open_bundle(package)
    try:
        if bundle.settings.format > 1 and bundle.settings.code in ("", hash_code()):
            return Predictor(bundle, threads)
        code = _code_of(package).absolute()
        if bundle.settings.format == 1:
            # Its imports name its folder, which may have been loaded from a package that is gone.
            for name in [name for name in sys.modules if name.startswith(code.name)]:
                del sys.modules[name]
            name = _import_as(code.name, code)
            return Predictor(bundle, threads, Release1Preprocessor(name, bundle.settings.task))
        name = _import_as(f"kneeml_{hashlib.sha256(bytes(code)).hexdigest()[:16]}", code)
        return PackagedPredictor(name, bundle, threads)
    except Exception as error:  # A package runs its own code, which can fail in any way.
        raise KneemlError(
            f"{package} does not load ({log_internal(error)}). Install the libraries in its "
            "requirements.txt."
        ) from None


def _code_of(package: Path) -> Path:
    # Python's caches can outlast the code of an earlier export to the same folder.
    found = list(package.glob("code/kneeml_*/__init__.py"))
    if len(found) != 1:
        raise has_changed(package)
    return found[0].parent


def _import_as(name: str, folder: Path) -> str:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, module_from_spec(spec))
    return name
