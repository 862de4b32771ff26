"""Every command with an output, against places that hold the user's files, links and inputs."""

import os
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

from kneeml.cli.main import app
from kneeml.errors import KneemlError
from tests.end_to_end.shell import free_port
from tests.helpers import crop, save, set_params, snapshot

pytestmark = pytest.mark.slow
TABLE = "task: xray\ntitle: t\nrows: {base: {}}"
COMMANDS = {
    "predict": lambda knees: ["predict", "knee-oa", *knees.glob("*/*.png"), "-o"],
    "evaluate": lambda knees: ["evaluate", "knee-oa", knees, "-o"],
    "explain": lambda knees: ["explain", "knee-oa", knees / "0", "-o"],
    "ablate": lambda knees: ["ablate", knees / "t.yaml", "--quick", "-o"],
    "compare": lambda knees: ["compare", "knee-oa", "knee-oa", knees, "-o"],
    "crossval": lambda knees: ["crossval", "knee-oa", "--folds", "2", "-o"],
    "page": lambda knees: ["predict", "knee-oa", knees / "0", "--page"],
    "adapt": lambda knees: ["adapt", "knee-oa", more_in(knees), "--sensitivity", "0.9", "-o"],
    "export": lambda knees: ["export", "knee-oa"],
}
SERVERS = {"review": [], "listen": ["--send-to", "PACS@127.0.0.1:9"]}
# Each command's own names, and others.
NAMES = ["1R.png", "1.html", "table.csv", "metrics.json", "roc.svg", "MLmodel", "answers.csv"]
NAMES += ["folds.csv", "differences.csv", "mine.svg", ".git/HEAD", "code/mine.py"]


@pytest.fixture(scope="module")
def here(lab, tmp_path_factory):
    top = tmp_path_factory.mktemp("outputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shutil.copytree(lab, top / "lab", symlinks=True))
        set_params({"xray.recipe.train.epochs": 1}, top / "lab/params.yaml")
        yield top


def knees_in(folder):
    for number in range(6):
        save(folder / str(number % 2 * 2) / f"{number // 2 + 1}R.png", crop(900 + number))
    save(folder / "t.yaml", TABLE)
    return folder


def more_in(folder):
    for number in range(6, 32):
        grade = number % 2 * 2
        save(folder / str(grade) / f"{number // 2 + 1}R.png", crop(900 + number, grade))
    return folder


def invoke(*words):
    """Whether it succeeded. Only a refusal may stop it."""
    done = CliRunner().invoke(app, list(map(str, words)))
    assert done.exception is None or isinstance(done.exception, KneemlError), done.exception
    return done.exception is None


def test_no_command_with_an_output_is_left_out():
    commands = get_command(app).commands.items()
    writers = {n for n, c in commands if {"output", "folder"} & {p.name for p in c.params}}
    assert writers - {"init"} == {*COMMANDS, *SERVERS} - {"page"}


@pytest.mark.parametrize("command", SERVERS)
def test_a_server_takes_no_folder_of_the_users(tmp_path, command):
    for name in ("spool/job-mine/a.dcm", "uploads/received-1"):
        save(tmp_path / name, "theirs")
    before = snapshot(tmp_path)
    assert not invoke(command, *SERVERS[command], "--port", free_port(), "--folder", tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("command", COMMANDS)
@settings(max_examples=5)
@given(
    st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["file", "link", "pipe"])),
    st.sampled_from(["out", "out/answers.csv", "link", "knees", "knees/0", "knees/0/1R.png"]),
)
@example(dict.fromkeys(NAMES, "file"), "out")
@example(dict.fromkeys(NAMES, "link"), "out/answers.csv")
@example({}, "knees/0")
@example({}, "knees/0/1R.png")
def test_all_that_was_there_is_intact(here, tmp_path_factory, command, present, output):
    knees = knees_in((top := tmp_path_factory.mktemp("place")) / "knees")
    (top / "out").mkdir()
    (top / "link").symlink_to(top / "out")
    for name, kind in present.items():
        path = save(top / "out" / name, "theirs")
        if kind != "file":
            path.unlink()
            os.mkfifo(path) if kind == "pipe" else path.symlink_to(knees / "0/1R.png")
    words = COMMANDS[command](knees)
    before = snapshot(top)
    invoke(*words, top / output)
    assert snapshot(top).items() >= before.items()


@pytest.mark.parametrize("command", COMMANDS)
def test_its_own_output_is_replaced_and_what_the_user_added_stays(here, tmp_path, command):
    words = [*COMMANDS[command](knees_in(tmp_path / "knees")), output := tmp_path / "out"]
    assert invoke(*words)
    folder = output if output.is_dir() else tmp_path
    for name in ("mine.svg", ".git/HEAD"):
        save(folder / name, "theirs")
    before = snapshot(folder)
    assert invoke(*words)
    assert snapshot(folder) == before

    edited = output if output.is_file() else next(output.glob("[1btMdf]*.*"), output / "roc.svg")
    edited.write_text("the user's changes")
    assert not invoke(*words)
    assert edited.read_text() == "the user's changes"
