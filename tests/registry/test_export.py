"""An export's README, and its command on a machine that has only what the README installs."""

import re
import subprocess
import sys

import numpy as np
import pytest

from kneeml.data.manifest import read_csv
from kneeml.data.phantoms.mri_anatomy import draw_knee
from kneeml.migrations.packages import code_folder
from kneeml.prediction.packages import open_bundle, stated_id
from kneeml.registry.export import add_instructions
from kneeml.registry.packaging.package import write_package
from kneeml.reporting.predict import predict_files
from tests.films import as_dicom, film
from tests.helpers import crop, modules_outside, reseal, save
from tests.runtime.test_table import dicom
from tests.scanner import as_slices
from tests.server.tiny import tiny_model

START = """import runpy, sys
sys.modules.update(dict.fromkeys({absent}))
runpy.run_path(sys.argv.pop(1), run_name="__main__")"""


def exported(model, folder):
    write_package(open_bundle(model), folder)
    add_instructions(folder)
    return folder


def as_the_readme_says(export, folder):
    readme = (export / "README.md").read_text()
    listed, command = re.search(r"pip install -r (\S+)\npython (.*)", readme).groups()
    absent = ["kneeml", *modules_outside((export / listed).read_text().split())]
    assert {"mlflow", "pandas", "torch"} <= set(absent)
    words = [folder if word == "FOLDER" else word for word in command.split()]
    start = sys.executable, "-c", START.format(absent=absent)
    return subprocess.run([*start, *words], cwd=export, capture_output=True, text=True)


def assert_is_predicts_table(export, folder):
    predict_files("model", export, [folder], None, table := folder.with_suffix(".csv"), None)
    assert (export / "grades.csv").read_bytes() == table.read_bytes()


def test_it_grades_films_as_predict_does_and_replaces_nothing(tmp_path):
    export, films, pixels = exported(tiny_model(), tmp_path / "export"), tmp_path / "in", film()[0]
    files = {"both": as_dicom(pixels), "preview.png": pixels, "é/broken.png": "a", "notes.txt": ""}
    files |= {f"{year}.dcm": dicom("=7", f"{year}0101", "10", crop(year)) for year in (2020, 2021)}
    for name, content in files.items():
        save(films / name, content)
    done = as_the_readme_says(export, films)
    assert done.returncode == 0, done.stderr
    assert "1 file is not part of a case" in done.stderr
    assert "4 scored, 2 refused" in done.stderr
    assert (export / "grades.csv").stat().st_mode & 0o077 == 0
    assert "Name a new CSV file" in as_the_readme_says(export, films).stderr
    assert_is_predicts_table(export, films)


@pytest.mark.slow
def test_it_grades_exams_as_predict_does(mri_model, tmp_path):
    export = exported(mri_model, tmp_path / "export")
    knee = draw_knee(True, True, False, np.random.default_rng(0)) * 15
    for person in "12":
        for number, data in enumerate(as_slices(knee, "sagittal", PatientID=person)):
            save(tmp_path / f"in/{person}/IM{number}", data)
    assert "2 scored, 0 refused" in as_the_readme_says(export, tmp_path / "in").stderr
    assert list(read_csv(export / "grades.csv")["person"]) == ["1", "2"]
    assert_is_predicts_table(export, tmp_path / "in")


def test_a_package_without_the_command_is_not_said_to_have_it(tmp_path):
    write_package(open_bundle(tiny_model()), package := tmp_path / "export")
    (code_folder(package) / "serving/grade.py").unlink()
    reseal(package)
    add_instructions(package)
    readme = (package / "README.md").read_text()
    assert all(text in readme for text in (stated_id(package), "kneeml predict . FOLDER"))
    assert "grade.py" not in readme
    assert not list(package.glob("*grade*"))
