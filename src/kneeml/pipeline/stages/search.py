"""Search a model's recipe. With no trials, its parameters pass through unchanged."""

import json
from typing import Any

from kneeml.files import write_whole
from kneeml.workspace import Workspace


def search(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    changes: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    if params.section_for(name).search.trials:
        # Without trials, this stage need not wait for torch to load.
        from kneeml.pipeline.study import search_recipe

        changes, summary = search_recipe(workspace, name)
    for key, value in changes.items():
        print(f"  {key}: {value}")
    print(summary.get("verdict", "No search is set, so the recipe stays as it is."))
    # Training depends on the first alone, so more trials with the same outcome do not repeat it.
    write_whole(files.tuned, json.dumps(changes, indent=2))
    write_whole(files.search, json.dumps(summary, indent=2))
