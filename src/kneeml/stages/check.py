"""Refuse a faulty params.yaml before any work starts."""

from pathlib import Path

from kneeml.errors import KneemlError, without_traceback
from kneeml.params.load import load_params
from kneeml.paths import ARTIFACTS
from kneeml.tasks import TASKS


def check() -> None:
    params = load_params()
    if not params.datasets:
        raise KneemlError("There is no data. Run `kneeml data add PATH` or `kneeml data demo`.")
    for name, dataset in params.datasets.items():
        if not Path(dataset.path).is_dir():
            raise KneemlError(
                f"{dataset.path} is missing. Fetch it with `dvc pull`, add it again, "
                f"or run `kneeml data remove {name}`."
            )
    for task in TASKS:
        if all(model.task != task for model in params.models.values()):
            print(f"Skipping {task}: it has no data. `kneeml data add PATH` brings some.")
    ARTIFACTS.mkdir(exist_ok=True)
    (ARTIFACTS / "checked").write_text("params.yaml is valid\n")


if __name__ == "__main__":
    with without_traceback():
        check()
