"""What `make run` does before `dvc repro`: phantoms, or the data that it was given."""

import sys
from pathlib import Path

from kneeml.exits import without_traceback
from kneeml.params.load import load_params
from kneeml.workspace.datasets import add
from kneeml.workspace.lists import is_phantom, remove
from kneeml.workspace.params_file import write_preset
from kneeml.workspace.phantoms import add_phantoms


def quickstart(data: str) -> list[str]:
    if not data:
        present = [d for d in load_params().datasets.values() if Path(d.path).exists()]
        return add_phantoms() if all(map(is_phantom, present)) else []
    lines = add(Path(data).expanduser())
    params = load_params()
    for name, dataset in params.datasets.items():
        if is_phantom(dataset) and not all(map(is_phantom, params.datasets.values())):
            lines += remove(name)
    if params.preset == "demo":
        import torch

        preset = "gpu" if torch.cuda.is_available() else "cpu"
        lines += write_preset(preset)
    return lines


if __name__ == "__main__":
    with without_traceback():
        for line in quickstart(sys.argv[1]):
            print(line)
