"""`mlflow models serve`, under good requests and bad ones."""

import json

import pandas as pd
import pytest

import kneeml
from tests.end_to_end.shell import as_text, run, served
from tests.helpers import crop, encode, save

IMAGE = as_text(encode(crop()))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def post(lab, log):
    with log.open("w") as file, served(lab, "knee-oa", output=file) as server:
        yield server


def test_the_server_the_command_and_python_agree_and_a_bad_row_fails_alone(lab, post, tmp_path):
    knees = [next(lab.glob(f"data/drawn/*/test/{grade}/*L.png")) for grade in (0, 2)]
    paths = [*knees, save(tmp_path / "=broken.png", b"hello")]
    run(
        tmp_path,
        "kneeml",
        "predict",
        lab / "artifacts/models/knee-oa/package",
        *knees,
        "=broken.png",
        "-o",
        "out.csv",
    )
    offline, model = pd.read_csv(tmp_path / "out.csv"), kneeml.load_model("knee-oa", lab)
    rows = [{"image": as_text(path.read_bytes())} for path in paths]
    answers = pd.DataFrame(post(*rows, {"image": "no base64!"}, {"side": "L"}))
    assert list(answers.columns) == list(offline.columns)
    assert list(answers["status"]) == ["ok"] * 2 + ["refused"] * 3
    for other in (offline, model.predict(*paths)):
        assert list(answers["probability"][:2]) == pytest.approx(
            list(other["probability"][:2]), abs=1e-4
        )
        assert answers["reason"][2] == other["reason"][2]
    assert list(answers["side"][:2]) == ["L", "L"]
    assert offline["source"][2] == "'=broken.png"
    assert (model.id, model.classes) == (answers["model_id"][0], ["KL-0", "KL-2"])
    assert answers["phantom"].all()


def test_a_path_or_a_url_is_not_followed(post, tmp_path):
    knee = save(tmp_path / "knee.png", crop())
    rows = [{"image": str(knee)}, {"image": knee.as_uri()}, {"path": str(knee), "side": "L"}]
    assert {answer["status"] for answer in post(*rows)} == {"refused"}


def test_a_cell_that_is_no_text_is_not_ignored(post):
    rows = [
        {"image": IMAGE, "box": [0, 0, 200, 200]},
        {"image": IMAGE, "side": 1},
        {"image": IMAGE},
    ]
    assert [answer["status"] for answer in post(*rows)] == ["refused", "refused", "ok"]


BAD = {
    "cut short": (json.dumps({"dataframe_records": [{"image": IMAGE}]})[:-9], {}, 400),
    "another shape": (json.dumps({"dataframe_records": IMAGE}), {}, 400),
    "another key": (json.dumps({"dataframe_split": {IMAGE: 1}}), {}, 400),
    "deep": ("[" * 50_000, {}, 400),
    "many cells": ('{"dataframe_records": [' + "{}," * 100_000, {}, 413),
    "large": ("", {"Content-Length": str(2**30)}, 413),
    "capitals": (json.dumps({"dataframe_records": [{"Image": IMAGE}]}), {}, 400),
    "parquet": (IMAGE, {"Content-Type": "application/vnd.apache.parquet"}, 415),
}


@pytest.mark.parametrize("kind", BAD)
def test_an_error_shows_no_traceback_and_echoes_no_image(post, log, kind):
    body, headers, wanted = BAD[kind]
    status, text = post.send(body, headers)
    assert status == wanted
    assert json.loads(text)["message"].startswith("Send ")
    assert not any(part in text + log.read_text() for part in (IMAGE[:20], "Traceback"))
    assert post({"image": IMAGE})[0]["status"] == "ok"


def test_sources_that_are_numbers_are_echoed(post):
    sources = [1, 2, 12345678901234567891, None]
    answers = post(*({"image": IMAGE, "source": source} for source in sources))
    assert [answer["source"] for answer in answers] == ["1", "2", "12345678901234567891", "3"]


def test_too_many_rows_are_refused_and_csv_is_taken(post):
    status, text = post.send(json.dumps({"dataframe_records": [{"side": "L"}] * 1001}))
    assert (status, "at most 1000 rows" in text) == (413, True)
    _, text = post.send(f"source,image\n007,{IMAGE}\n", {"Content-Type": "text/csv"})
    assert [(a["source"], a["status"]) for a in json.loads(text)["predictions"]] == [("007", "ok")]
