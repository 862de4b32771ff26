"""Run by release 1's own code: make a workspace that holds one of everything that it stores."""

import os
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from kneeml.mri.data import phantom as mri
from kneeml.params.recipe import put
from kneeml.registry.watch import score_new
from kneeml.xray.data import phantom as xray

# The networks are barely trained, and the gate is not on trial.
CHANGES = {
    "gate.min_auc": 0.5,
    "gate.min_subgroup_auc": 0.0,
    "gate.max_calibration_error": 1.0,
    "gate.max_instability": 1.0,
    "xray.search.trials": 2,
    "xray.search.epochs": 1,
    "xray.search.fresh_seeds": 1,
    "xray.recipe.train.epochs": 8,
    "mri.search.trials": 0,
    "mri.recipe.train.epochs": 3,
}


def run(*command):
    subprocess.run(command, check=True)


def draw(top):
    xray.write_phantoms(top / "knees", seed=0, count=80)
    xray.write_phantoms(top / "outside", seed=1, count=12)
    for path in list(top.glob("outside/**/*.png")):
        path.rename(path.with_name(f"2{path.name[1:]}"))  # Other people.
    mri.write_phantoms(top / "exams", seed=0, count=60, size=32)
    for name in ("knees", "exams"):
        (top / name / "PHANTOMS.txt").touch()
    # Some people's split is given, some are drawn, and the last few have no id.
    rows = ["path,label,person,side,split"]
    for path in sorted(top.glob("knees/**/*.png")):
        number = int(path.stem[1:-1])
        person = path.stem[:-1] if number < 76 else ""
        split = ("train", "train", "val")[number % 3] if number < 30 else ""
        place = path.relative_to(top / "knees")
        rows.append(f"{place},{path.parent.name},{person},{path.stem[-1]},{split}")
    (top / "knees/labels.csv").write_text("\n".join(rows))


def main(top):
    draw(top)
    run("kneeml", "init", top / "lab")
    os.chdir(top / "lab")
    for name in ("knees", "exams"):
        run("kneeml", "data", "add", top / name)
    params = YAML().load(Path("params.yaml"))
    for key, value in CHANGES.items():
        put(params, key, value)
    YAML().dump(params, Path("params.yaml"))
    Path("corrections").mkdir()
    Path("corrections/knees.csv").write_text("case,side,x1,y1,x2,y2,drop\n1000000R.png,R,,,,,yes\n")
    run("dvc", "repro")
    # So few exams may leave it below any floor. If it is champion already, this is refused.
    subprocess.run(["kneeml", "promote", "knee-acl", "1", "--force", "--reason", "for a test"])

    Path("inbox").mkdir()
    for path in top.glob("outside/**/*.png"):
        copy = Path("inbox", path.name)
        copy.write_bytes(path.read_bytes())
        os.utime(copy, (0, 0))
    score_new("knee-oa", Path("inbox"))
    run("kneeml", "export", "knee-oa", top / "export")
    run("kneeml", "predict", "knee-oa", "inbox", "-o", "answers.csv")
    run("kneeml", "explain", "knee-oa", sorted(Path("inbox").iterdir())[0])
    run(sys.executable, Path(__file__).with_name("program.py"), top, top / "expected.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
