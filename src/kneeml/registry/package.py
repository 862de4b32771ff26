"""Writing a self-contained MLflow model."""

import os
import re
import shutil
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import kneeml
from kneeml.hashing import hash_files
from kneeml.serving.identity import ENTRY, KNEE, compute_id
from kneeml.serving.predictor import FIELDS
from kneeml.serving.settings import ID_FILE, Settings
from kneeml.tasks import task_module

SERVED_CODE = ("__init__.py", "case.py", "errors.py", "hashing.py", "imaging", "serving")
REQUIREMENTS = ("mlflow", "numpy", "onnxruntime", "pandas")
_ENTRY = """from mlflow.models import set_model

from {code}.serving.model import KneeModel
from {code}.{task}.inference import prepare

set_model(KneeModel(prepare))
"""


def write_package(knee: Path, package: Path) -> None:
    """`knee` is a folder with the network, its settings and what it was trained on."""
    settings = Settings.load(knee)
    task = task_module(settings.task, "inference.prepare")
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow")
        code = _copy_code(settings.task, Path(scratch))
        entry = Path(scratch, ENTRY)
        entry.write_text(_ENTRY.format(code=code.name, task=settings.task))
        staged = shutil.copytree(knee, Path(scratch, KNEE.name))
        (staged / ID_FILE).write_text(hash_files(staged, code.parent, entry))
        # All optional, and text rather than binary: else one bad cell fails a whole request.
        columns = [*task.inputs(settings.preprocess), *task.OPTIONS, "source"]
        fields = FIELDS | dict.fromkeys(settings.class_fields(), "double")
        fields |= task.fields(settings.preprocess)
        signature = ModelSignature(
            Schema([ColSpec("string", name, required=False) for name in columns]),
            Schema([ColSpec(kind, name) for name, kind in fields.items()]),
        )
        sys.path.append(str(code.parent))
        mlflow.pyfunc.save_model(
            package,
            python_model=str(entry),
            code_paths=[str(code)],
            artifacts={KNEE.name: str(staged)},
            signature=signature,
            pip_requirements=[
                f"{name}=={version(name).split('+')[0]}"
                for name in (*REQUIREMENTS, *task.REQUIREMENTS)
            ],
        )
        sys.path.remove(str(code.parent))
    assert compute_id(package) == (package / KNEE / ID_FILE).read_text()


def _copy_code(task: str, scratch: Path) -> Path:
    """The serving code, under a name of its own.

    Under the name `kneeml`, every model in a process would run whichever copy came first.
    """
    source, copy = Path(kneeml.__file__).parent, scratch / "code" / "kneeml"
    for part in (*SERVED_CODE, f"{task}/__init__.py", f"{task}/inference"):
        (copy / part).parent.mkdir(parents=True, exist_ok=True)
        if (source / part).is_dir():
            shutil.copytree(
                source / part, copy / part, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(source / part, copy / part)
    name = f"kneeml_{hash_files(copy)}"
    for path in copy.rglob("*.py"):
        path.write_bytes(re.sub(rb"\bfrom kneeml\b", f"from {name}".encode(), path.read_bytes()))
    return copy.rename(copy.with_name(name))
