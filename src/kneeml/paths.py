"""Where things lie in a workspace. dvc.yaml names the same places."""

from pathlib import Path

DATA = Path("data")
LINKED = Path("linked")
ARTIFACTS = Path("artifacts")
STORE = Path("store")
DATABASE = Path("mlflow.db")
SCORES = Path("scores")
MLFLOW_FILES = STORE / "mlflow"
UI_ADDRESSES = STORE / "ui.json"


def task_folder(task: str) -> Path:
    """What all of a task's data sets depend on."""
    return ARTIFACTS / "tasks" / task


def detector_file(name: str) -> Path:
    return task_folder("xray") / f"{name}.detector.onnx"


class DatasetFiles:
    def __init__(self, name: str) -> None:
        self.folder = ARTIFACTS / "datasets" / name
        self.manifest = self.folder / "manifest.csv"
        self.about = self.folder / "about.json"
        self.inputs = self.folder / "inputs.csv"
        self.valid = self.folder / "valid"
        self.arrays = self.folder / "arrays.npy"
        self.prepared = self.folder / "prepared.csv"
        self.sheet = self.folder / "contact_sheet"
        self.corrections = Path("corrections", f"{name}.csv")
        self.splits = Path("splits", f"{name}.json")
        # Outside DVC, which would delete them when the checks fail.
        self.data_docs = STORE / "data_docs" / name


class ModelFiles:
    def __init__(self, name: str) -> None:
        self.folder = ARTIFACTS / "models" / name
        self.tuned = self.folder / "tuned.json"
        self.search = self.folder / "search.json"
        self.weights = self.folder / "weights.safetensors"
        self.run = self.folder / "run.json"
        self.package = self.folder / "package"
        self.decision = self.folder / "decision.json"
        self.report = self.folder / "report"
        self.metrics = self.folder / "metrics.json"
        # Outside DVC, which would delete them before it resumes.
        self.checkpoints = STORE / "checkpoints" / name
