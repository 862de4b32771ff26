"""A stage that imports code which dvc.yaml does not list would keep a stale result."""

import re
from pathlib import Path

import grimp
import pytest
from ruamel.yaml import YAML

from kneeml.data.tasks import TASKS

ROOT = Path(__file__).parents[1]
GRAPH = grimp.build_graph("kneeml", "flows", cache_dir=None)
STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}
# DVC tracks the parameters' values, and the others decide no result.
EXEMPT = re.compile(
    r"kneeml\.(params\..*|errors|exits|files|hashing|outputs|paths|progress|tasks|registry\.moving)"
)


def file_of(module):
    return Path("src" if module.startswith("kneeml") else "", *module.split(".")).with_suffix(".py")


def imported_by(entry, task):
    found, waiting = set(), {entry}
    while waiting:
        module = waiting.pop()
        found.add(module)
        if (path := ROOT / file_of(module)).exists():
            parts = re.findall(r'task_module\([^"]+"([\w.]+)"', path.read_text())
            waiting |= {f"kneeml.{task}.{part}" for part in parts}
            waiting |= GRAPH.find_modules_directly_imported_by(module)
        waiting -= found
    return {file_of(m) for m in found if not EXEMPT.fullmatch(m) and (ROOT / file_of(m)).exists()}


@pytest.mark.parametrize("name", [name for name in STAGES if "always_changed" not in STAGES[name]])
def test_a_stage_lists_the_code_that_it_imports_and_no_other(name):
    stage, needed = STAGES[name], set()
    code = {dep for dep in stage["deps"] if re.match(r"(src|flows)/(?!.*\.html)", dep)}
    for task in TASKS:
        for file in imported_by(stage["cmd"].split()[2], task):
            covering = {d for d in code if file.is_relative_to(d.replace("${item.task}", task))}
            assert covering, f"dvc.yaml does not list {file}"
            needed |= covering
    assert needed == code
