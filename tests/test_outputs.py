import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.errors import KneemlError
from kneeml.files import is_plain_name, replacing
from kneeml.outputs import Kind, writing_file, writing_folder
from tests.helpers import in_another_process, save, snapshot

KIND = Kind("test", files=("a",), opening=rb"old format")
NAMES = st.sampled_from(["a", "b.svg", "sub/c", "sub/deep/d", ".git/HEAD"])


def write(folder, names, text="ours", inputs=()):
    with writing_folder(folder, KIND, inputs) as draft:
        for name in names:
            save(draft / name, text)


@given(st.lists(st.tuples(st.sampled_from(["kneeml", "user", "link"]), st.sets(NAMES))))
def test_in_any_history_the_users_files_stay_and_ours_are_the_latest(tmp_path_factory, steps):
    folder, theirs = tmp_path_factory.mktemp("out"), {}
    target = save(tmp_path_factory.mktemp("elsewhere") / "target", "theirs")
    for number, (who, names) in enumerate(steps):
        if who == "kneeml" and theirs.keys() & {"a", *names}:
            before = snapshot(folder)
            with pytest.raises(KneemlError, match=r"is kept|no plain file"):
                write(folder, names)
            assert snapshot(folder) == before
        elif who == "kneeml":
            write(folder, names, text := f"ours {number}")
            found = snapshot(folder)
            del found[".test.kneeml"]
            assert found == theirs | dict.fromkeys(names, text.encode())
        else:
            for name in names:
                (folder / name).unlink(missing_ok=True)
                save(folder / name, f"theirs {number}")
                if who == "link":
                    (folder / name).unlink()
                    (folder / name).symlink_to(target)
                theirs[name] = snapshot(folder)[name]
    assert target.read_text() == "theirs"


@pytest.mark.parametrize("names", [["a", "b"], ["a"]])
def test_an_earlier_output_that_is_now_an_input_stays(tmp_path, names):
    write(tmp_path, ["a", "b"])
    with pytest.raises(KneemlError, match="one of the inputs"):
        write(tmp_path, names, "new", inputs=[tmp_path / "b"])
    assert (tmp_path / "b").read_text() == "ours"


def test_a_link_to_a_folder_is_not_written_through(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/sub").symlink_to(tmp_path / "theirs")
    with pytest.raises(KneemlError, match="no plain folder"):
        write(tmp_path / "out", ["sub/c"])
    assert not snapshot(tmp_path / "theirs")


def test_an_output_of_release_1_is_replaced_and_backed_up(tmp_path):
    save(tmp_path / "a", "old format, and perhaps the user's notes")
    save(tmp_path / "a.bak", "an older backup")
    write(tmp_path, ["a"])
    found = snapshot(tmp_path)
    assert (found["a"], found["a.bak"]) == (b"ours", b"an older backup")
    assert found["a.2.bak"].startswith(b"old format")


def test_a_file_takes_the_place_of_an_empty_one_but_of_no_folder_or_pipe(tmp_path):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for path in (save(tmp_path / "empty", ""), tmp_path / "folder", tmp_path / "pipe"):
        with suppress(KneemlError), writing_file(path, b"header") as draft:
            draft.write_text("ours")
    assert (tmp_path / "empty").read_text() == "ours"
    assert (tmp_path / "folder").is_dir()
    assert (tmp_path / "pipe").is_fifo()


def test_a_failed_command_leaves_its_last_output(tmp_path):
    write(tmp_path, ["a"])
    before = snapshot(tmp_path)
    with suppress(ZeroDivisionError), writing_folder(tmp_path, KIND) as draft:
        save(draft / "a", "half")
        raise ZeroDivisionError
    assert snapshot(tmp_path) == before


def test_two_writers_of_one_path_keep_their_own_drafts(tmp_path):
    with replacing(tmp_path / "a") as first:
        first.write_text("first")
        with replacing(tmp_path / "a") as second:
            second.write_text("second")
    assert snapshot(tmp_path) == {"a": b"first"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write(tmp_path / "out", ["a"], str(number)), range(40)))
    write(tmp_path / "out", ["a"], "last")
    assert (tmp_path / "out/a").read_text() == "last"


def test_the_draft_of_a_killed_writer_is_cleared_but_no_lookalike(tmp_path):
    def die():
        with replacing(tmp_path / "a") as draft:
            draft.write_text("half")
            os._exit(9)

    save(tmp_path / ".a.mine.draft/notes", "theirs")
    assert in_another_process(die) == 9
    with replacing(tmp_path / "a") as draft:
        draft.write_text("whole")
    assert snapshot(tmp_path) == {"a": b"whole", ".a.mine.draft/notes": b"theirs"}


def test_a_plain_name_is_no_path_and_on_windows_no_device():
    def plain(names, platform):
        return [name for name in names if is_plain_name(name, platform)]

    everywhere = ["ü 1.dcm", ".a", "console.png", "com10"]
    not_on_windows = ["C:a", "a?", "a.", "a ", "NUL", "con.png", "com1 .a", "a\n"]
    names = [*everywhere, *not_on_windows, "", ".", "..", "..\\a", "a/b", "a\0"]
    assert plain(names, "win32") == everywhere
    assert plain(names, "linux") == everywhere + not_on_windows
