"""What this machine has."""

import os
import platform
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec

import psutil
from pydicom.pixels import get_decoder

from kneeml.doctor import Finding
from kneeml.errors import KneemlError
from kneeml.privacy import CLOSES_NEW_FOLDERS
from kneeml.runtime.imaging.dicom import DECODERS
from kneeml.runtime.sessions import cores
from kneeml.workspace import Workspace

_ELSEWHERE = ("KNEEML_OPTUNA_URL", "KNEEML_ARTIFACT_ROOT", "KNEEML_DASK_ADDRESS")


def describe(workspace: Workspace) -> Iterator[Finding]:
    yield Finding("kneeml", f"{version('kneeml')}, on Python {platform.python_version()}")
    memory = psutil.virtual_memory().total / 1e9
    yield Finding("Processor", f"{cores()} cores in use, with {memory:.0f} GB of memory")
    yield from _gpus()
    yield _decoders()
    yield Finding("Disk", f"{shutil.disk_usage(workspace.root).free / 1e9:.0f} GB free here")
    if not CLOSES_NEW_FOLDERS:
        text = "this Python cannot close a folder to other accounts. Install 3.12.4 or newer"
        yield Finding("Privacy", text, True)
    yield from _stores(workspace)


def _gpus() -> Iterator[Finding]:
    if not find_spec("torch"):
        yield Finding("Training", "not installed. This install grades films, and trains nothing")
        return
    import torch

    from kneeml.training.hardware import fastest_precision, gpu_count, gpu_fault

    cards = map(torch.cuda.get_device_properties, range(gpu_count()))
    named = [f"{card.name} with {card.total_memory / 1e9:.0f} GB" for card in cards]
    absent = gpu_fault() or f"none that torch {torch.__version__} can use"
    yield Finding("GPU", ", ".join(named) or absent)
    yield Finding("Precision", f"training runs in {fastest_precision()}")


def _decoders() -> Finding:
    for syntax, plugin in DECODERS.items():
        if plugin not in get_decoder(syntax).available_plugins:
            return Finding("Decoders", f"{plugin} is missing. Install kneeml again", True)
    return Finding("Decoders", "DICOM that is uncompressed, RLE, JPEG, JPEG-LS or JPEG 2000")


def _stores(workspace: Workspace) -> Iterator[Finding]:
    if not workspace.params_file.exists():
        yield Finding("Workspace", "none here. `kneeml init DIR` makes one")
        return
    try:
        params = workspace.params()
        count = len(params.datasets)
        yield Finding("Workspace", f"the {params.preset} preset, with {count} data sets")
    except KneemlError as error:
        yield Finding("Workspace", str(error), True)
    yield _registry(workspace)
    # Their values can hold a password.
    if elsewhere := [name for name in _ELSEWHERE if os.environ.get(name)]:
        yield Finding("Services", f"named by {', '.join(elsewhere)}, and not tried")


def _registry(workspace: Workspace) -> Finding:
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return Finding("Registry", "at MLFLOW_TRACKING_URI. `kneeml models` tries it")
    if not (path := workspace.database).exists():
        return Finding("Registry", f"none yet. The first training makes {path}")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            ((state,), *_) = database.execute("PRAGMA quick_check")
            ((count,),) = database.execute("SELECT count(*) FROM model_versions")
    except sqlite3.Error as error:
        state = str(error)
    if state != "ok":
        return Finding("Registry", f"{path}: {state}. Restore it from a backup", True)
    return Finding("Registry", f"{path} is sound, and holds {count} versions")
