"""Opening a package: an MLflow model that holds a bundle, and a copy of the code that runs it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kneeml.errors import KneemlError, log_internal
from kneeml.migrations.packages import code_folder, hash_package, older_predictor
from kneeml.runtime.bundle import BUNDLE, ID_FILE, Bundle, checked_id, has_changed
from kneeml.runtime.hashing import TOP, hash_code
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.sessions import begin, cores, small_session
from kneeml.runtime.settings import Settings

STARTER = Path(__file__).parents[1] / "starter"
"""The model that ships with kneeml. It is a bundle alone, which the installed runtime runs."""
CARD_FILE = "MODEL_CARD.md"


def settings_of(package: Path) -> Settings:
    return Settings.load(package / BUNDLE)


def stated_id(package: Path) -> str:
    return (package / BUNDLE / ID_FILE).read_text("utf-8")


def open_bundle(package: Path) -> Bundle:
    """It is refused if the bundle or the code has changed."""
    folder, settings = package / BUNDLE, settings_of(package)
    if settings.code and hash_code(code_folder(package)) != settings.code:
        raise has_changed(package)
    return Bundle(folder, settings, checked_id(folder, hash_package(package)))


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
        return older_predictor(package, bundle, threads) or Predictor(bundle, threads)
    except Exception as error:  # A package runs its own code, which can fail in any way.
        raise KneemlError(
            f"{package} does not load ({log_internal(error)}). Install the libraries in its "
            "requirements.txt."
        ) from None


def begin_loading(package: Path) -> Callable[[], Predictor]:
    """Opens its networks on another core while this thread imports their preprocessing, and more.

    The other must import nothing else, so an older package's code is loaded when it is asked for.
    """
    settings = settings_of(package)
    is_todays = settings.format > 1 and (not settings.code or settings.code == hash_code())
    if not is_todays or cores() == 1:
        return partial(load_predictor, package)
    loading = begin(partial(load_predictor, package))
    small_networks = list((TOP / "runtime" / settings.task).glob("*.onnx"))
    begin(lambda: list(map(small_session, small_networks)))
    preprocessor_for(settings.task)
    return loading
