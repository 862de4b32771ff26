import re

import pandas as pd
import pytest

from kneeml.data.checks import plan_checks, run_checks
from kneeml.data.conventions.xray import ALLOWED, default_model
from kneeml.data.exclusions import UNREADABLE, reason_cells


def faults(docs, changes):
    rows = [
        {"case": f"c{i}", "person": f"secret{i}", "split": split, "reason": "", "digest": f"d{i}"}
        | {"label_grade": "02"[i % 2], "reason_code": ""}
        for i, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2)
    ]
    for row, change in changes.items():
        rows[row] |= change
    manifest = pd.DataFrame(rows)
    table, checks = plan_checks(manifest, ALLOWED, {}, dict([default_model("d", None, {})]), 0.01)
    return run_checks("d", table, checks, manifest, docs)


def test_a_sound_manifest_passes(tmp_path):
    assert faults(tmp_path, {}) == []
    assert (tmp_path / "index.html").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({0: {"label_grade": "7"}}, r"grade is not one of.*c0"),
        ({0: {"split": "holdout"}}, r"split is not one of.*c0"),
        ({0: reason_cells(UNREADABLE, "damaged")}, r"cannot be read.*c0 \(unreadable: damaged"),
        ({0: {"person": "secret7"}}, r"One person is in several splits.*c0.*c7"),
        ({0: {"digest": "d4"}}, r"One image is in several splits.*c0.*c4"),
        ({5: {"label_grade": "0"}}, r"val, which has 2 of KL-0, 0 of KL-2"),
    ],
)
def test_each_fault_names_its_rows_and_the_docs_stay_private(tmp_path, changes, message):
    (fault,) = faults(tmp_path, changes)
    assert re.search(message, fault, re.DOTALL)
    pages = "".join(page.read_text() for page in tmp_path.rglob("*.html"))
    assert "secret" not in pages
    assert not re.search(r'src="http|<link|<script', pages)
