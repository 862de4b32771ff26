"""Writing a self-contained MLflow model: a bundle, and the code that runs it, copied unchanged."""

import logging
import os
import shutil
import sys
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.hashing import FOLDERS, TOP, hash_code
from kneeml.runtime.predictor import answer_columns
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.settings import FORMAT
from kneeml.runtime.table import Table

REQUIREMENTS = ("mlflow", "numpy", "onnxruntime", "pandas", "tqdm")
_ENTRY = """from mlflow.models import set_model

from {code}.serving.model import KneeModel

set_model(KneeModel())
"""


def write_package(bundle: Bundle, package: Path) -> None:
    """The package's id differs from the bundle's, as it covers the code too."""
    settings = replace(bundle.settings, code=hash_code(), format=FORMAT)
    task = preprocessor_for(settings.task)
    # All optional, and text rather than binary: else one bad cell fails a whole request.
    columns = dict.fromkeys([*task.inputs(settings.preprocess), *task.OPTIONS, "source"])
    answers = answer_columns(settings, task)
    answers |= Table(settings, answers).added
    signature = ModelSignature(
        Schema([ColSpec("string", name, required=False) for name in columns]),
        Schema([ColSpec(kind, name) for name, kind in answers.items()]),
    )
    libraries = (*REQUIREMENTS, *task.REQUIREMENTS)
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow")
        # Under the name `kneeml`, every model in a process would run whichever copy came first.
        code = Path(scratch, f"kneeml_{settings.code}")
        for name in FOLDERS:
            shutil.copytree(TOP / name, code / name, ignore=shutil.ignore_patterns("__pycache__"))
        (code / "__init__.py").touch()
        (entry := Path(scratch, "entry.py")).write_text(_ENTRY.format(code=code.name))
        staged = Bundle.seal(shutil.copytree(bundle.folder, Path(scratch, BUNDLE.name)), settings)
        sys.path.append(scratch)
        try:
            mlflow.pyfunc.save_model(
                package,
                python_model=str(entry),
                code_paths=[str(code)],
                artifacts={BUNDLE.name: str(staged.folder)},
                signature=signature,
                pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in libraries],
            )
        finally:
            sys.path.remove(scratch)
            # MLflow imported the copy, whose files are about to go.
            for name in [name for name in sys.modules if name.startswith(code.name)]:
                del sys.modules[name]
    _drop_scratch_paths(package / "MLmodel")


def _drop_scratch_paths(file: Path) -> None:
    """MLflow notes where it copied from, which can name a user. It loads without that."""
    model = Model.load(file)
    flavor = model.flavors["python_function"]
    flavor["model_code_path"] = Path(flavor["model_code_path"]).name
    flavor["artifacts"][BUNDLE.name]["uri"] = BUNDLE.as_posix()
    model.save(str(file))
