import os
import subprocess

import pytest

from kneeml.files import scratch_beside
from kneeml.outputs import Kind, writing_file, writing_folder
from kneeml.privacy import EVERYONE, GROUP, OWNER, access_to
from kneeml.registry.runs import without_patients
from tests.helpers import in_another_process, save


@pytest.mark.parametrize(
    ("name", "mode", "access"),
    [("a", 0o755, EVERYONE), ("a", 0o750, GROUP), ("a", 0o700, OWNER), ("a/b/film", 0o600, OWNER)],
)
def test_an_output_is_no_more_open_than_its_inputs(tmp_path, name, mode, access):
    save(tmp_path / "a/b/film", "").chmod(0o644)
    (tmp_path / "a/b").chmod(0o755)
    (tmp_path / name).chmod(mode)
    assert access_to([tmp_path / "a/b"], tmp_path / "out") == access
    with writing_folder(tmp_path / "out", Kind("test"), [tmp_path / "a/b"]) as draft:
        save(draft / "page", "").chmod(0o666)
    assert (tmp_path / "out/page").stat().st_mode & 0o777 == 0o666 & access


def test_outputs_are_not_offered_to_the_users_own_repository(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    save(tmp_path / "paper/text.md", "")
    with writing_file(tmp_path / "paper/grades [1] .csv") as draft:
        draft.write_text("007")
    with writing_folder(tmp_path / "out", Kind("test")) as draft:
        save(draft / "pictures/007.png", "")
    offered = ["git", "ls-files", "--others", "--exclude-standard"]
    assert subprocess.check_output(offered, cwd=tmp_path, text=True).split() == ["paper/text.md"]


def die_writing(path):
    with scratch_beside(path):
        os._exit(9)


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    assert in_another_process(die_writing, tmp_path / "first") == 9
    assert list(tmp_path.glob(".*.draft"))
    (tmp_path / "second").mkdir()
    with writing_folder(tmp_path / "second", Kind("test")):
        assert not list(tmp_path.glob(".*.draft"))


def test_a_logged_page_keeps_its_plots_and_loses_its_patients():
    page = """<p>AUC</p><img src="data:image/svg+xml;base64,AA"><img src="data:image/png;base64,BB">
        <div data-patient><p data-patient>007.dcm</p></div>"""
    logged = without_patients(page)
    assert [text in logged for text in ("AUC", "AA", "BB", "007")] == [True, True, False, False]
