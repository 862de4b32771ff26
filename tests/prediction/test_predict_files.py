"""`kneeml predict` and its Python form, with the starter."""

import os
from contextlib import chdir

import pandas as pd
import pytest
from typer.testing import CliRunner

import kneeml
from kneeml.cli.main import app
from kneeml.data.manifest import read_csv
from kneeml.prediction.inputs import find_cases
from kneeml.prediction.packages import STARTER, settings_of
from kneeml.prediction.places import cases_at
from kneeml.reporting import gallery
from kneeml.reporting.predict import predict_files
from tests.helpers import crop, save
from tests.stages import command

LATIN_1 = os.fsdecode(b"caf\xe9.png")


@pytest.fixture(scope="module")
def model():
    return kneeml.load_model("starter")


def test_odd_names_are_scored_into_valid_text(tmp_path, model):
    for name in (LATIN_1, "a\r=6+6.png"):
        save(tmp_path / "in" / name, crop())
    command(tmp_path, "predict", "starter", "in", "-o", "a.csv", "--page", "a.html")
    written = pd.read_csv(tmp_path / "a.csv")
    assert list(written["source"]) == ["in/a\r=6+6.png", r"in/caf\udce9.png"]
    assert set(written["status"]) == {"ok"}
    assert "in/caf" in (tmp_path / "a.html").read_text()
    assert r"in/caf\udce9.png,ok" in command(tmp_path, "predict", "starter", f"in/{LATIN_1}")
    assert list(model.predict(tmp_path / "in")["source"])[1] == str(tmp_path / "in" / LATIN_1)


@pytest.mark.parametrize("step", ["card", "write_gallery"])
def test_the_grades_outlast_a_page_that_fails(tmp_path, monkeypatch, caplog, step):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(gallery, step, fail)
    knee, output, page = save(tmp_path / "a.png", crop()), tmp_path / "a.csv", tmp_path / "a.html"
    with pytest.raises(MemoryError):
        predict_files("starter", STARTER, [knee], None, output, page)
    assert list(read_csv(output)["status"]) == ["ok"]
    assert not page.exists()
    assert f"The answers are kept in {output}" in caplog.text


def test_a_workbook_is_read_with_the_table_options(tmp_path, model):
    save(tmp_path / "a.png", crop())
    with pd.ExcelWriter(book := tmp_path / "t.xlsx") as writer:
        for sheet, knee in [("Old", "R"), ("New", "L")]:
            table = pd.DataFrame({"Bild": "a.png", "Knee": [knee, ""], "ID": "7"})
            table.to_excel(writer, sheet_name=sheet, index=False)
    words = ["predict", "starter", "t.xlsx", "--column", "path=Bild", "--side", "R", "-o", "a.csv"]
    assert "choose with --sheet" in command(tmp_path, *words, succeeds=False)
    command(tmp_path, *words, "--sheet", "New")
    answers = model.predict(book, side="R", sheet="New", columns={"path": "Bild"})
    for rows in (read_csv(tmp_path / "a.csv"), answers):
        assert list(rows["source"] + " " + rows["side"]) == ["row 2: a.png L", "row 3: a.png R"]
    with pytest.raises(kneeml.KneemlError, match=r"no table of cases\. Omit --sheet"):
        model.predict(tmp_path / "a.png", sheet="New")


def test_a_named_film_is_the_case_that_its_folder_gives(tmp_path):
    film, settings = save(tmp_path / "a.png" / "b.png", crop()), settings_of(STARTER)
    (named,) = cases_at(settings, [film], None)
    assert cases_at(settings, [film.parent], None) == [named]


def test_a_folder_stands_for_its_images_and_a_table_for_its_rows(tmp_path, model, caplog):
    for name in ("Łódź.png", "b.png"):
        save(tmp_path / name, crop())
    table = save(tmp_path / "t.csv", "file\nŁódź.png\n".encode("cp1250"))
    assert len(find_cases(settings_of(STARTER), [tmp_path])) == 2
    assert list(model.predict(table, encoding="cp1250")["status"]) == ["ok"]
    assert "Read t.csv as cp1250, 1 row" in caplog.text
    assert list(model.predict(save(table, "Bild\nb.png\n"))["status"]) == ["refused"]
    assert "t.csv has no `path` column" in caplog.text


@pytest.mark.parametrize("images", [[crop(), b"no image"], [b"no image"], []])
def test_numbers_are_floats(model, images):
    answers = model.predict(images)
    numbers = answers[["probability", "probability_KL-0", "threshold", "expected_grade", "x1"]]
    assert set(map(str, numbers.dtypes)) == {"float64"}
    assert list(answers["probability"].isna()) == list(answers["status"] == "refused")


def test_a_model_that_is_never_confident_says_once_how_to_earn_it(tmp_path):
    with chdir(save(tmp_path / "a.png", crop()).parent):
        done = CliRunner().invoke(app, ["predict", "starter", "a.png", "a.png"])
    assert done.stderr.splitlines().count(settings_of(STARTER).confidence_note()) == 1
    assert [row.split(",")[0] for row in done.stdout.splitlines()] == ["source", "a.png", "a.png"]


def test_explain_takes_the_table_options(tmp_path):
    save(tmp_path / "é.png", crop())
    save(tmp_path / "t.csv", "Bild,side\né.png,L\n".encode("cp1252"))
    command(
        tmp_path, "explain", "starter", "t.csv", "--encoding", "cp1252", "--column", "path=Bild"
    )
    assert "row 2: é.png L" in (tmp_path / "explanations/1.html").read_text()
