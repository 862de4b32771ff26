"""kneeml with only the packages of requirements-light.txt to import."""

import re
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pandas as pd
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.end_to_end.shell import run
from tests.films import as_dicom, film
from tests.helpers import crop, save

LIST = Path(__file__).parents[2] / "requirements-light.txt"
START = """import sys
sys.modules.update(dict.fromkeys({absent}))
import kneeml.server.review.commands
from kneeml.cli.main import main
main()"""


def absent_modules():
    waiting, present = re.findall(r"^\w.*", LIST.read_text(), re.MULTILINE), {"kneeml"}
    while waiting:
        present.add(name := canonicalize_name(waiting.pop()))
        needs = map(Requirement, requires(name) or [])
        waiting += [need.name for need in needs if not need.marker or need.marker.evaluate()]
    others = {
        m
        for m, of in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, of))
    }
    return sorted(others - sys.stdlib_module_names)


def test_it_grades_a_batch_and_says_what_training_lacks(tmp_path):
    absent = absent_modules()
    assert {"torch", "scipy", "mlflow"} <= set(absent)
    kneeml = sys.executable, "-c", START.format(absent=absent)
    save(tmp_path / "in/both.dcm", as_dicom(film()[0]))
    for seed in range(20):
        save(tmp_path / f"in/{seed}.png", crop(seed))
    said = run(tmp_path, *kneeml, "predict", "starter", "in", "-o", "a.csv", "--page", "a.html")
    assert list(pd.read_csv(tmp_path / "a.csv")["status"]) == ["ok"] * 22
    assert "differ from the model's training data" in said
    assert "trains nothing" in run(tmp_path, *kneeml, "doctor")
    assert "pip install" in run(tmp_path, *kneeml, "adapt", "starter", "in", succeeds=False)
