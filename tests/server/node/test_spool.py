"""The spool on the disk."""

import hashlib
import io
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
from pydicom import dcmread

from kneeml.server.node.spool import Spool
from kneeml.server.review.store import Store
from tests.films import as_dicom
from tests.helpers import crop, save
from tests.runtime.mri.hospital import Scanner
from tests.server.node.rig import UIDS, Node

VERSION_1 = """
CREATE TABLE images (key PRIMARY KEY, digest);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, key UNIQUE, kind, received, state, due,
    images DEFAULT 1, tries DEFAULT 0, outcome DEFAULT '', refused DEFAULT 0);
CREATE INDEX by_state ON jobs (state, due);
CREATE TABLE results (id INTEGER PRIMARY KEY AUTOINCREMENT, job, due, tries DEFAULT 0, data);
PRAGMA application_id = 1802397029;
PRAGMA user_version = 1
"""


def key(*parts):
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def test_a_spool_of_version_1_is_finished(tmp_path, mri_model):
    film, unsent = as_dicom(crop(), **UIDS), as_dicom(crop(), PatientID="unsent")
    last, *slices = Scanner(np.random.default_rng(0)).exam(StudyInstanceUID="1.2.3").export()
    jobs = {"xray": (key("1.2.3", "1.2.5"), {"1.2.5": film})}
    jobs["mri"] = key("1.2.3", "mri"), {str(number): data for number, data in enumerate(slices)}
    Store(tmp_path)
    (spool := tmp_path / "spool").mkdir()
    with closing(sqlite3.connect(spool / "spool.db", isolation_level=None)) as db:
        db.executescript(VERSION_1)
        db.execute("INSERT INTO jobs VALUES (1, 'old', 'xray', 0, 'answered', 0, 1, 1, 'x', 0)")
        db.execute("INSERT INTO results VALUES (1, 1, 1e12, 7, ?)", [unsent])
        for kind, (job, images) in jobs.items():
            query = "INSERT INTO jobs VALUES (NULL, ?, ?, 0, 'waiting', 0, 1, 0, '', 0)"
            db.execute(query, [job, kind])
            for instance, data in images.items():
                image, digest = key("1.2.3", instance), hashlib.sha256(data).hexdigest()
                db.execute("INSERT INTO images VALUES (?, ?)", [image, digest])
                save(spool / f"job-{job}/{image}.dcm", data)

    node = Node(tmp_path, mri_model)
    assert not node.receive("xray", "1.2.5", film)
    assert node.receive("mri", "last", last)
    first, _, _, exam, _ = node.results()
    assert first == dcmread(io.BytesIO(unsent))
    (study,) = exam.CurrentRequestedProcedureEvidenceSequence
    assert sum(len(one.ReferencedSOPSequence) for one in study.ReferencedSeriesSequence) == 30
    assert not [path for path in (spool, *spool.rglob("*")) if path.stat().st_mode & 0o077]
    assert not Node(tmp_path, mri_model).results()


def test_what_is_spooled_is_its_owners_alone_and_git_ignores_it(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    spool = Spool(tmp_path, 0)
    spool.receive("xray", "1.2.3", "1.2.5", as_dicom(crop()))
    paths = [spool.folder, *spool.folder.rglob("*")]
    assert [path.suffix for path in paths].count(".dcm") == 1
    assert not [path for path in paths if path.stat().st_mode & 0o077]
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path)
