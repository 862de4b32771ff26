"""Run by release 2's own code: train on DICOM files that no table names, adapt, and commit."""

import os
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

import kneeml
from kneeml.apps.review.serve import open_desk
from kneeml.params.recipe import put
from kneeml.workspace import Workspace

# The network is barely trained, and the gate is not on trial.
CHANGES = {
    "gate.min_cases": 6,
    "gate.min_auc": 0.5,
    "gate.min_subgroup_auc": 0.0,
    "gate.max_calibration_error": 1.0,
    "gate.max_instability": 1.0,
    # A nameless file's split follows its bytes, which differ a little between processors. The
    # upgrade leaves a person in the test split only if both of their knees fell there.
    "split.test": 0.35,
    "xray.search.trials": 0,
    "xray.recipe.train.epochs": 6,
}


def run(*command):
    subprocess.run(command, check=True)


def main(top):
    run("kneeml", "init", top / "lab")
    os.chdir(top / "lab")
    run("kneeml", "data", "add", top / "named", "--grades", "0-1,2-4")
    run("kneeml", "data", "add", top / "pacs")
    params = YAML().load(Path("params.yaml"))
    for key, value in CHANGES.items():
        put(params, key, value)
    YAML().dump(params, Path("params.yaml"))
    Path("corrections").mkdir()
    dropped = min((top / "pacs").glob("*.dcm")).name
    Path("corrections/pacs.csv").write_text(f"case,side,x1,y1,x2,y2,drop\n{dropped},,,,,,yes\n")
    run("dvc", "repro")
    # If it is champion already, this is refused.
    subprocess.run(["kneeml", "promote", "knee-oa", "1", "--force", "--reason", "for a test"])
    run("kneeml", "adapt", "knee-oa", top / "site", "--quick")
    run("kneeml", "export", "knee-oa", top / "export")
    kneeml.load_model("knee-oa").predict(top / "site").to_json(top / "answers.json")

    desk = open_desk(Workspace(), [min((top / "site").glob("*.dcm"))], [], Path("kneeml-review"))
    (number,) = desk.items()
    desk.decide(number, desk.scored(number), "L", "first", label=3)
    run("git", "add", "--all")
    run(
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-m",
        "All",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
