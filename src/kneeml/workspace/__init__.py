"""Where things lie in a workspace. dvc.yaml names the same places."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kneeml.workspace.params.schema import Params

DATA, LINKED, CORRECTIONS = Path("data"), Path("linked"), Path("corrections")
MLFLOW_FILES = Path("store/mlflow")


class DatasetFiles:
    def __init__(self, root: Path, name: str) -> None:
        self.folder = root / "artifacts/datasets" / name
        self.manifest = self.folder / "manifest.csv"
        self.about = self.folder / "about.json"
        self.inputs = self.folder / "inputs.csv"
        self.valid = self.folder / "valid"
        self.arrays = self.folder / "arrays.npy"
        self.prepared = self.folder / "prepared.csv"
        self.sheet = self.folder / "contact_sheet"
        self.corrections = root / CORRECTIONS / f"{name}.csv"
        self.splits = root / "splits" / f"{name}.json"
        # Outside DVC, which would delete them when the checks fail.
        self.data_docs = root / "store/data_docs" / name


class ModelFiles:
    def __init__(self, root: Path, name: str) -> None:
        self.folder = root / "artifacts/models" / name
        self.cohort = self.folder / "cohort.csv"
        self.training_data = self.folder / "training_data.json"
        self.tuned = self.folder / "tuned.json"
        self.search = self.folder / "search.json"
        self.weights = self.folder / "weights.safetensors"
        self.run = self.folder / "run.json"
        self.package = self.folder / "package"
        self.choose_on = self.folder / "choose_on.json"
        self.epochs = self.folder / "val_epochs.csv"
        self.roc = self.folder / "val_roc.csv"
        self.decision = self.folder / "decision.json"
        self.report = self.folder / "report"
        self.metrics = self.folder / "metrics.json"
        # Outside DVC, which would delete them before it resumes.
        self.checkpoints = root / "store/checkpoints" / name
        self.adapting = root / "store/adapting" / name
        self.gated_on = self.adapting / "cases.csv"


@dataclass(frozen=True)
class Workspace:
    """Commands use the current folder, so that their messages show short paths."""

    root: Path = Path()

    def params(self) -> "Params":
        from kneeml.workspace.params.load import load_params  # `--help` does not wait for pydantic.

        return load_params(self.params_file)

    def dataset(self, name: str) -> DatasetFiles:
        return DatasetFiles(self.root, name)

    def datasets(self) -> list[DatasetFiles]:
        """Those that have been indexed."""
        manifests = sorted(self.root.glob("artifacts/datasets/*/manifest.csv"))
        return [self.dataset(path.parent.name) for path in manifests]

    def gated_cases(self) -> list[Path]:
        """The tables of cases of the models that were registered outside the pipeline."""
        return sorted(self.store.glob("adapting/*/cases.csv"))

    def model(self, name: str) -> ModelFiles:
        return ModelFiles(self.root, name)

    def task_folder(self, task: str) -> Path:
        """What all of a task's data sets depend on."""
        return self.root / "artifacts/tasks" / task

    def detector_file(self, name: str) -> Path:
        return self.task_folder("xray") / f"{name}.detector.onnx"

    @property
    def params_file(self) -> Path:
        return self.root / "params.yaml"

    @property
    def key_file(self) -> Path:
        return self.home.root / DATA / "secret.key"

    @property
    def starts(self) -> Path:
        """What is known of the models that others start from."""
        return self.root / "artifacts/starts.json"

    @property
    def store(self) -> Path:
        """What neither git nor DVC holds: runs, studies, checkpoints and logs."""
        return self.root / "store"

    @property
    def kept_trainings(self) -> Path:
        """Those of `kneeml ablate` and `kneeml crossval`."""
        return self.store / "ablations"

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def experiment(self) -> str | None:
        """Its name, when `dvc exp run` is running this."""
        if "DVC_EXP_BASELINE_REV" not in os.environ:
            return None
        return os.environ.get("DVC_EXP_NAME", "unnamed")

    @property
    def home(self) -> "Workspace":
        """Itself; or the original, when this is the temporary copy that an experiment runs in."""
        original = Path(os.environ.get("DVC_ROOT", self.root))
        is_copy = self.experiment and original.resolve() != self.root.resolve()
        return Workspace(original) if is_copy else self
