"""A task is a folder of modules with agreed names, so a stage imports only the task that it runs.

docs/architecture.md lists what each module provides.
"""

from importlib import import_module
from types import ModuleType
from typing import Literal, get_args

Task = Literal["xray", "mri"]
Part = Literal[
    "data.sources",
    "data.conventions",
    "data.phantom",
    "data.sheet",
    "data.overlay",
    "inference.prepare",
    "learning.objective",
]
TASKS: tuple[Task, ...] = get_args(Task)


def task_module(task: str, part: Part) -> ModuleType:
    return import_module(f"kneeml.{task}.{part}")
