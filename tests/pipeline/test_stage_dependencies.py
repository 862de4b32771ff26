"""A stage that imports code which dvc.yaml does not list would keep a stale result."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
GRAPH = grimp.build_graph("kneeml", "flows", cache_dir=None)
STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}
# DVC tracks the parameters' values, and the others decide no result.
NOT_FOLLOWED = ("workspace", "errors", "files", "outputs", "registry")
NOT_FOLLOWED += ("migrations", "privacy")
# Their effect on these stages is in the hash of the data, the run's record, or the package.
THROUGH_DATA = {
    "detector": {"runtime"},
    "preprocess": set(),
    "validate": {"runtime"},
    "cohort": {"runtime", "prediction", "serving", "evaluation"},
    "search": {"data", "runtime", "prediction", "serving", "evaluation", "reporting"},
    "train": {"data", "runtime", "prediction", "serving", "evaluation", "reporting"},
    "package": {"data", "training"},
    "report": {"data", "runtime", "serving", "models", "training"},
}


def folders_imported_by(module):
    """The top folders of kneeml that it needs, without those that only exempt ones need."""
    found, waiting = set(), {module}
    while waiting:
        found.add(current := waiting.pop())
        imported = GRAPH.find_modules_directly_imported_by(current)
        waiting |= {name for name in imported if folder_of(name) not in NOT_FOLLOWED} - found
    return {folder_of(name) for name in found} - {*NOT_FOLLOWED, "pipeline", ""}


def folder_of(module):
    if module.startswith("kneeml.registry.packaging"):
        return "registry/packaging"
    return re.sub(r"^flows.*|^kneeml\.?|\..*", "", module)


@pytest.mark.parametrize("name", [name for name in STAGES if "always_changed" not in STAGES[name]])
def test_a_stage_lists_the_code_that_it_imports_and_no_other(name):
    module = "flows.preprocess" if name == "preprocess" else f"kneeml.pipeline.stages.{name}"
    paths = [dep for dep in STAGES[name]["deps"] if dep.startswith("${code}")]
    listed = {folder_of(path.replace("${code}", "kneeml").replace("/", ".")) for path in paths}
    # Who is who reaches the later stages through the manifest. A package carries `core`.
    through_data = THROUGH_DATA.get(name, set()) | ({"core"} - listed)
    copied = {"serving"} if name == "package" else set()
    assert (folders_imported_by(module) | copied) - through_data == listed


def test_no_modules_import_each_other_in_a_circle():
    """Not even for their types, or inside a function. Only the top names its API for typing."""
    imports = {name: GRAPH.find_modules_directly_imported_by(name) for name in GRAPH.modules}
    TopologicalSorter(imports | {"kneeml": set()}).prepare()
