"""Reading params.yaml, and saying by name what is wrong in it."""

import io
import reprlib
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Params, Selection

PARAMS_FILE = Path("params.yaml")
MAX_BYTES, MAX_DEPTH = 2**18, 20
"""DVC reads the file first, with no such limit."""


def read_values(path: Path) -> dict[str, Any]:
    """The file's values, unchecked. ruamel reads YAML 1.2 as DVC does: `5e-6` is a number."""
    from ruamel.yaml.error import YAMLError  # It is slow to load, and predicting needs none.

    if not path.is_file():
        raise KneemlError(
            f"{path} is not here. Run this in a workspace, or make one with `kneeml init DIR`."
        )
    if path.stat().st_size > MAX_BYTES:
        raise KneemlError(f"{path} is over {MAX_BYTES >> 10} KiB. Keep only parameters in it.")
    try:
        values = deepcopy(_parse(path.read_bytes()))
    except (YAMLError, ValueError) as error:
        raise KneemlError(f"{path} is not valid YAML. Correct it:\n{error}") from None
    if not isinstance(values, dict):
        raise KneemlError(f"{path} holds no `key: value` lines. Restore it from git.")
    return values


@lru_cache(maxsize=8)
def _parse(text: bytes) -> Any:
    """A command asks for the parameters dozens of times, and this parser is slow."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    return yaml.load(io.BytesIO(text))


def check_values(values: dict[str, Any], path: Path = PARAMS_FILE) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        lines = [f"{path} needs correcting:", *explain_faults(error)]
        raise KneemlError("\n  ".join(lines)) from None


def check_selection(images: Path | None = None, **options: Any) -> Selection:
    if images and not images.is_dir():
        raise KneemlError(f"{images} is no folder. Name the folder that holds the images.")
    try:
        return Selection(images=str(images.absolute()) if images else None, **options)
    except ValidationError as error:
        raise KneemlError(f"{explain_faults(error)[0]}.") from None


def load_params(path: Path) -> Params:
    return check_values(read_values(path), path)


def explain_faults(error: ValidationError) -> list[str]:
    return [_explain(fault) for fault in error.errors()]


def _explain(fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        sections = Params.model_json_schema()["$defs"].values()
        known = {*Params.model_fields, *(k for s in sections for k in s["properties"])}
        close = get_close_matches(str(fault["loc"][-1]).lower(), known - {fault["loc"][-1]}, n=1)
        return f"{key}: unknown key" + (f"; did you mean {close[0]}?" if close else "")
    if fault["type"] == "invalid_key":
        return f"{key}: a number stands where a key should. Inside braces, write decimals as 0.3"
    message = fault["msg"].removeprefix("Value error, ")
    if not isinstance(fault["input"], dict):
        message += f" (it is {reprlib.repr(fault['input'])})"
    return f"{key}: {message}" if key else message
