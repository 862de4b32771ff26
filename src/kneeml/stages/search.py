"""Search a model's recipe. With no trials, its parameters pass through unchanged."""

import json
import sys
from typing import Any

from kneeml.exits import without_traceback
from kneeml.files import write_whole
from kneeml.params.load import load_params
from kneeml.paths import ModelFiles


def search(name: str) -> None:
    params, files = load_params(), ModelFiles(name)
    changes: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    if params.of(params.models[name].task).search.trials:
        # Without trials, this stage need not wait for torch to load.
        from kneeml.experiments.study import search_recipe

        changes, summary = search_recipe(name, params)
        print(
            summary["verdict"], *(f"  {key}: {value}" for key, value in changes.items()), sep="\n"
        )
    # Training depends on the first alone, so more trials with the same outcome do not repeat it.
    write_whole(files.tuned, json.dumps(changes, indent=2))
    write_whole(files.search, json.dumps(summary, indent=2))


if __name__ == "__main__":
    with without_traceback():
        search(sys.argv[1])
