"""A review folder that release 2's own code made."""

import io
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from kneeml.errors import KneemlError
from kneeml.server.database import Database
from kneeml.server.review.records import Item
from kneeml.server.review.store import Store
from tests.helpers import crop, save
from tests.server.review.conftest import open_to_others

RELEASE_2, ROOT = "e392ac5", Path(__file__).parents[3]
READ = """
import os, shutil, sys
from pathlib import Path
import kneeml
from kneeml.apps.review.serve import open_desk
from kneeml.apps.review.shown import case_shown
from kneeml.review.export import export_labels
from kneeml.review.uploads import uploaded_items
from kneeml.workspace import Workspace

assert Path(kneeml.__file__).is_relative_to(Path.cwd())
os.umask(0o022)
os.makedirs("kept")
desk = open_desk(Workspace(Path()), [Path("in")], [], Path("kept"))
os.makedirs(batch := "kept/uploads/0123456789abcdef")
shutil.move("in/both 2.dcm", batch)
desk.open(uploaded_items(desk.store.folder, batch[-16:], [])[0])
numbers = {item.name: number for number, item in desk.items().items()}
for name, knee, label in [("both 1.dcm", "R", 2), ("both 1.dcm", "R", 4), ("both 2.dcm", "L", 1)]:
    desk.decide(numbers[name], desk.scored(numbers[name]), knee, "one", label=label)
    case_shown(desk, numbers[name], "one", blind=True)
case_shown(desk, numbers["crop.png"], "one", blind=False)
assert case_shown(desk, numbers["sure.png"], "one", blind=False)["knees"][0]["said"]["confident"]
desk.decide(numbers["sure.png"], desk.scored(numbers["sure.png"]), "R", "one", label=3)
from kneeml.review.records import Decision
for question, label, blind in [("acl", 1, True), ("meniscus", 0, False), ("acl", None, False)]:
    desk.store.decide(Decision("exam", question, "R", "two", label=label, blind=blind))
desk.store.note_arrival("job", "model", {"brightness": 0.5})
sys.stdout.write(export_labels(desk.workspace, desk.store, desk.graders["xray"], "one")[0])
"""


def columns_in(folder):
    query = "SELECT t.name, c.name, pk FROM sqlite_master t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect(folder / "review.db")) as database:
        return set(database.execute(query))


def test_it_opens_whole_and_private_with_real_ids_and_no_claim(review, films, tmp_path):
    save(films / "sure.png", crop(grade=4))
    archive = subprocess.run(["git", "archive", RELEASE_2, "src"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, "This test needs the history: run `git fetch --unshallow`."
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    settings, folder = os.environ | {"PYTHONPATH": str(tmp_path / "src")}, tmp_path / "kept"
    text = subprocess.check_output([sys.executable, "-c", READ], cwd=tmp_path, env=settings)
    before = pd.read_csv(io.BytesIO(text), dtype=str)
    assert [code.partition("-")[0] for code in before["person"]] == ["person", "person", "image"]
    assert len(open_to_others(folder)) == 5

    store = Store(folder)
    assert open_to_others(folder) == []
    assert (folder / ".gitignore").read_text() == "*\n"
    assert store.arrivals("model", 5) == [{"brightness": 0.5}]
    assert [(one.task, one.labels, one.blind) for one in store.history("two")] == [
        ("mri", {"acl": 1}, True),
        ("mri", {"acl": 1, "meniscus": 0}, False),
        ("mri", {"meniscus": 0}, False),
    ]
    assert columns_in(folder) == columns_in(Store(tmp_path / "new").folder)
    glances = store.glances(model_id := before["model_id"][0])
    assert [glance.state for glance in glances.values()] == ["scored"] * 4
    assert not any(a.confident for n in glances for a in store.scored(n, model_id).answers)

    page = review(models=["starter"])
    after = page.exported()
    assert after[["label", "blind", "revised", "person"]].to_numpy().tolist() == [
        ["2", "yes", "4", "Secret 7"],
        ["1", "yes", "", "Secret 7"],
        ["3", "no", "", ""],
    ]
    same = before.columns.drop(["label", "blind", "person", "time"])
    assert after[same].equals(before[same])

    # What release 2 showed has been seen, on whichever side, and nothing else has.
    page.session.open(
        [Item("xray", "b", {"image": str(films / "crop.png")}, options={"side": "L"})]
    )
    assert page.case("b L", blind=True)["knees"][0]["seen"]
    assert [knee["seen"] for knee in page.case("both 2.dcm", blind=True)["knees"]] == [False, True]


def test_a_migration_runs_every_step_or_none(tmp_path):
    def adding(column):
        return lambda database: database.execute(f"ALTER TABLE t ADD {column}")

    Database(path := tmp_path / "a.db", 1, "CREATE TABLE t (a); INSERT INTO t VALUES (7)", {})
    with pytest.raises(KneemlError, match="duplicate column"):
        Database(path, 3, "", {1: adding("b"), 2: adding("a")})
    for _ in range(2):
        Database(path, 3, "", {1: adding("b"), 2: adding("c")})
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM t").fetchall() == [(7, None, None)]
