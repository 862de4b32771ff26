"""Search a model's recipe. With no trials, its parameters pass through unchanged."""

import json
from typing import Any

from kneeml.data.cohort import is_phantom
from kneeml.data.manifest import read_csv
from kneeml.data.splits import Needs
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.workspace import Workspace


def search(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    _require_a_chance(workspace, name)
    changes: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    if params.section_for(name).search.trials:
        # Without trials, this stage need not wait for torch to load.
        from kneeml.pipeline.search_job import search_recipe

        changes, summary = search_recipe(workspace, name)
    for key, value in changes.items():
        print(f"  {key}: {value}")
    print(summary.get("verdict", "No search is set, so the recipe stays as it is."))
    # Training depends on the first alone, so more trials with the same outcome do not repeat it.
    write_whole(files.tuned, json.dumps(changes, indent=2))
    write_whole(files.search, json.dumps(summary, indent=2))


def _require_a_chance(workspace: Workspace, name: str) -> None:
    """Of passing the gate, before hours go into training. The demo may be as small as it likes."""
    params = workspace.params()
    if is_phantom(workspace, model := params.models[name]):
        return
    cases = read_csv(workspace.model(name).cohort).astype({"truth": int})
    cases = cases[cases["reason"] == ""]
    is_prepared = cases["refusal"] == ""
    needs = Needs(list(model.classes), cases["truth"], is_prepared, params.gate.min_cases)
    if fault := needs.fault(cases["split"]):
        raise KneemlError(
            f"{name} could not pass the gate: {fault}. Add cases, or raise split.val in "
            "params.yaml."
        )
    refused = ~is_prepared[cases["split"] == "val"]
    if refused.sum() > params.gate.most_refused(len(refused)):
        raise KneemlError(
            f"{name} could not pass the gate: preprocessing refused {refused.sum()} of its "
            f"{len(refused)} validation cases. Correct or drop them with `kneeml review "
            f"{model.datasets[0]}`, or raise gate.max_refused in params.yaml."
        )
