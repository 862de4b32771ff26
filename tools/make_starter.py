"""Make the shipped starter from a workspace that has trained the models of tools/starter.yaml.

python -m tools.make_starter WORKSPACE

Then measure it with `kneeml evaluate`, and write its id and figures into its card.
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file

from kneeml.core.key import plain_hash
from kneeml.data.cohort import load_arrays, load_cohort, prepared_part
from kneeml.data.trained_on import FILE
from kneeml.models.create import create_objective
from kneeml.prediction.packages import STARTER
from kneeml.registry.packaging.bundling import begin_bundle, make_bundle
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.settings import NETWORK_FILE
from kneeml.training.record import RunRecord
from kneeml.training.weights import RECORD_FILE
from kneeml.workspace import Workspace
from tools.compact import round_to_half, share_weights

NAME = "student"


def make_starter(workspace, folder):
    model, files = workspace.params().models[NAME], workspace.model(NAME)
    record = RunRecord.load(files.run)
    section = record.checked_section(model.task)
    objective = create_objective(section, list(model.classes.values()), pretrained=False).eval()
    objective.load_state_dict(load_file(files.weights))
    round_to_half(objective)

    cohort, arrays = load_cohort(workspace, model), load_arrays(workspace, model)
    train, val = prepared_part(cohort, "train"), prepared_part(cohort, "val")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    settings = begin_bundle(folder, workspace, model, section, train)
    # Its people are those of a public data set, and every workspace must be able to know them.
    people = {
        name: sorted(set(map(plain_hash, rows["person"])))
        for name, rows in (("train", train), ("val", val))
    }
    seen = {"people": {model.datasets[0]: people["train"]}, "images": sorted(set(train["digest"]))}
    (folder / FILE).write_text(json.dumps(seen | {"validation_people": people["val"]}))
    # Its int8 form keeps the answers, but is no quicker once the close calls are made again.
    settings = make_bundle(folder, settings, [objective], arrays, train, val)[0].settings
    share_weights(objective, folder / NETWORK_FILE)
    # The other tags describe the workspace that it was trained in.
    kept = {key: record.tags[key] for key in ("kneeml", "phantom", "hardware", "data_hash")}
    replace(record, tags=kept, run_id="").save(folder / RECORD_FILE)
    return Bundle.seal(folder, settings)


if __name__ == "__main__":
    print(make_starter(Workspace(Path(sys.argv[1])), STARTER / BUNDLE).id)
