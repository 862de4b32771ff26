"""The presets, which presets.yaml holds."""

from pathlib import Path
from typing import Any

from kneeml.errors import KneemlError
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.schema import Params

PRESETS = Path(__file__).with_name("presets.yaml")


def preset_names() -> list[str]:
    return list(read_values(PRESETS))


def preset_values(name: str) -> dict[str, Any]:
    presets = read_values(PRESETS)
    if name not in presets:
        raise KneemlError(f"There is no preset {name}. Choose one of {', '.join(presets)}.")
    return {"preset": name, **presets[name]}


def preset_params(name: str) -> Params:
    return Params(**preset_values(name))
