"""Reading params.yaml, and saying by name what is wrong in it."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kneeml.errors import KneemlError
from kneeml.params.schema import Params

PARAMS_FILE = Path("params.yaml")


def read_values(path: Path = PARAMS_FILE) -> dict[str, Any]:
    """The file's values, unchecked. ruamel reads YAML 1.2 as DVC does: `5e-6` is a number."""
    if not path.is_file():
        raise KneemlError(
            f"{path} is not here. Run this in a workspace, or make one with `kneeml init DIR`."
        )
    try:
        values = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise KneemlError(f"{path} is not valid YAML. Correct it:\n{error}") from None
    if not isinstance(values, dict):
        raise KneemlError(f"{path} holds no `key: value` lines. Restore it from git.")
    return values


def check_values(values: dict[str, Any], path: Path = PARAMS_FILE) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        faults = "\n".join(f"  {_explain(fault)}" for fault in error.errors())
        raise KneemlError(f"{path} needs correcting:\n{faults}") from None


def load_params(path: Path = PARAMS_FILE) -> Params:
    return check_values(read_values(path), path)


def _explain(fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        sections = Params.model_json_schema()["$defs"].values()
        known = {*Params.model_fields, *(k for s in sections for k in s["properties"])}
        close = get_close_matches(str(fault["loc"][-1]), known - {fault["loc"][-1]}, n=1)
        return f"{key}: unknown key" + (f"; did you mean {close[0]}?" if close else "")
    message = fault["msg"].removeprefix("Value error, ")
    if not isinstance(fault["input"], dict):
        message += f" (it is {fault['input']!r})"
    return f"{key}: {message}" if key else message
