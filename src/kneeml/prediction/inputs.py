"""A user's files, folders and arrays as cases. Whatever is in memory becomes a file's bytes."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from kneeml.errors import KneemlError
from kneeml.prediction.places import cases_at, with_side
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.settings import Settings
from kneeml.workspace.params.schema import AS_IT_IS, Selection

Input = Any
"""A path, a file's bytes, an array, a PIL image, a pydicom data set, or a list of those.
An exam's views come as a dict."""


def find_cases(
    settings: Settings, paths: Sequence[Path], select: Selection = AS_IT_IS
) -> pd.DataFrame:
    return pd.DataFrame(cases_at(settings, paths, select)).fillna("")


def cases_of(
    settings: Settings,
    given: Iterable[Input],
    side: str | None = None,
    select: Selection = AS_IT_IS,
) -> pd.DataFrame:
    names = preprocessor_for(settings.task).inputs(settings.preprocess)
    rows: list[dict[Any, Any]] = []
    for number, item in enumerate(_flattened(given)):
        if isinstance(item, str | PathLike):
            rows += cases_at(settings, [Path(item)], select)
        else:
            rows.append({"case": str(number), **_files(item, names, settings.task)})
    return pd.DataFrame(with_side(rows, side), dtype=object).fillna("")


def _files(item: Input, names: list[str], task: str) -> dict[str, str | bytes]:
    if task == "mri" and not isinstance(item, Mapping | bytes):
        raise KneemlError(f"Give an exam's arrays by view, as a dict with keys of {names}.")
    files = item if isinstance(item, Mapping) else {names[-1]: item}
    if unknown := [key for key in files if key not in names]:
        raise KneemlError(f"This model reads no {unknown[0]}. Use the keys {names}.")
    return {f"file_{key}": _as_file(value, task) for key, value in files.items()}


def _flattened(given: Iterable[Input]) -> Iterator[Any]:
    for item in given:
        is_table = isinstance(item, np.ndarray) and item.dtype.kind in "OU"
        if is_table or isinstance(item, list | tuple | Iterator | pd.Series):
            yield from _flattened(item)
        else:
            yield item


def _as_file(item: Any, task: str) -> str | bytes:
    if isinstance(item, str | PathLike):
        return str(item)
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    file = io.BytesIO()
    if hasattr(item, "save_as"):
        try:
            item.save_as(file)
        except Exception:  # pydicom's messages can quote a patient's details.
            raise KneemlError("pydicom cannot write this data set. Give its file.") from None
    elif isinstance(item, Image.Image):
        item.save(file, "TIFF")
    elif task == "mri":
        np.save(file, _numbers(item), allow_pickle=False)
    else:
        Image.fromarray(_grey(_numbers(item))).save(file, "TIFF")
    return file.getvalue()


def _numbers(item: Any) -> Any:
    if (array := np.asarray(item)).dtype.kind not in "uif" or not array.ndim or not array.size:
        raise KneemlError(f"A {type(item).__name__} is no image. Give a path, bytes or an array.")
    return array


def _grey(array: Any) -> Any:
    if array.ndim == 3 and array.shape[2] in (3, 4):
        if array.dtype == np.uint8:
            return array  # It then gets the answer of the colour file that it came from.
        array = array[..., :3] @ np.array([0.299, 0.587, 0.114])
    if (array := array.squeeze()).ndim != 2:
        raise KneemlError(
            f"An array of shape {array.shape} is not one image. Give rows by columns, with any "
            "colours last, and several images as a list."
        )
    return array.astype(np.float32)
