"""Programs written against release 1 keep working, and what it stored still opens."""

import json
import sys
from pathlib import Path

import pytest

from tests.end_to_end.shell import as_text, run, served


def assert_holds(found, expected):
    """All that release 1 gave is there, unchanged. Later releases may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other)
    else:
        assert found == pytest.approx(expected, abs=1e-6)


def check_the_program(top):
    run(top, sys.executable, Path(__file__).with_name("program.py"), top, "found.json")
    found, expected = (json.loads((top / f"{n}.json").read_text()) for n in ("found", "expected"))
    assert_holds(found, expected)


def test_the_program_gives_the_same_results(stored):
    check_the_program(stored)


def test_the_registry_opens_whole(stored):
    shown = run(stored / "lab", "kneeml", "models")
    assert shown.count("champion is version 1") == 2
    assert shown.count(" UTC  ") == 2
    assert "Model id" in run(stored / "lab", "kneeml", "models", "knee-oa")


@pytest.mark.parametrize(("folder", "model"), [("lab", "knee-oa"), ("export", ".")])
def test_the_champion_and_the_export_serve(stored, folder, model):
    expected = json.loads((stored / "expected.json").read_text())["export"][0]
    (knee,) = stored.glob(f"outside/**/{expected['source']}")
    with served(stored / folder, model) as post:
        (answer,) = post({"image": as_text(knee.read_bytes()), "source": knee.name})
    assert_holds(answer, expected)


def test_commands_write_over_what_release_1_wrote(stored):
    lab = stored / "lab"
    before = (lab / "answers.csv").read_text()
    run(lab, "kneeml", "predict", "knee-oa", "inbox", "-o", "answers.csv")
    assert (lab / "answers.csv").read_text() == before
    run(lab, "kneeml", "explain", "knee-oa", sorted(lab.glob("inbox/*"))[0])


def test_the_scored_batch_is_remembered(stored, monkeypatch):
    from kneeml.pipeline.inbox import score_new

    monkeypatch.chdir(stored / "lab")
    assert "Nothing new among the 24" in score_new("knee-oa", Path("inbox")).lines[0]
