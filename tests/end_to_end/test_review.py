"""`kneeml review`, seen through Chromium."""

import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.end_to_end.browser import browser, review_link
from tests.end_to_end.shell import free_port
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save
from tests.runtime.mri.hospital import Scanner
from tests.stages import command

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>.png"
PRESS = """keys => keys.forEach(key =>
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})))"""


@contextmanager
def review(folder, page, *words, reader="one", port=None):
    """The server is killed at the end. The page must have had no fault, and asked nobody else."""
    port, faults, asked = port or free_port(), [], []
    page.goto("about:blank")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: asked.append(request.url))
    with review_link(
        folder, "kneeml", "review", "--port", port, "--reader", reader, *words
    ) as link:
        page.goto(address := f"http://127.0.0.1:{port}/")
        expect(page.get_by_text("This page needs its link")).to_be_visible()
        page.goto(link)
        assert "token" not in page.url + page.evaluate("document.cookie")
        yield
    assert not faults
    assert all(address in url for url in asked)


def press(page, *steps):
    """Each key, and what the status line or the current card then says."""
    for key, text in steps:
        page.keyboard.press(key)
        expect(
            page.locator("#status, article[aria-current=true]").filter(has_text=text)
        ).not_to_have_count(0)


def open_case(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.locator("#name")).to_have_text(name)


def current(page):
    return page.locator("article[aria-current=true]")


def drawn(page):
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def test_a_grade_given_by_keyboard_outlasts_a_kill_and_becomes_data(tmp_path, workspace):
    both = as_dicom(film(seed=1)[0], PatientID="007")
    files, port = {"both.dcm": both, MARKUP: encode(crop()), "bad.png": b"text"}, free_port()
    with browser() as page:
        with review(tmp_path, page, port=port):
            expect(page.get_by_text("Drop films")).to_be_visible()
            given = [
                {"name": name, "mimeType": "a/b", "buffer": data} for name, data in files.items()
            ]
            page.set_input_files("#files", given)
            expect(page.locator("#progress")).to_have_text("0 of 3 done.")
            expect(page.locator("#list li").filter(has_text="bad")).to_have_text("bad.pngrefused")
            open_case(page, "both.dcm")
            expect(current(page)).to_contain_text("hidden until you give yours")
            press(
                page,
                ("Enter", "Give this knee a grade"),
                ("m", "answer is hidden. Give your own"),
                ("4", re.compile("Right knee.*Model: KL.*Reader: KL-4, blind")),
                ("2", "Your blind reading, KL-4, stays the label"),
                ("Enter", re.compile("Left knee.*hidden until")),
                ("Backspace", "Undone, so now both.dcm, right knee: KL-4"),
                ("Enter", re.compile("Left knee.*hidden until")),
            )
            page.get_by_label("Blind").uncheck()
            expect(current(page)).to_contain_text(re.compile("Left knee.*Model: KL"))
            expect(page.get_by_text("never count as the reference")).to_be_visible()
            expect(page.locator("#list li").first).to_have_text("bad.pngrefused")
            press(page, ("m", re.compile(r"Left knee.*Reader: KL-\d, not blind")))
            expect(page.locator("#progress")).to_have_text("1 of 3 done.")

        with review(tmp_path, page, port=port):
            expect(page.get_by_label("Blind")).to_be_checked()
            open_case(page, "bad.png")
            press(page, ("x", "Reader: dropped"), ("x", "not yet read"), ("x", "Reader: dropped"))
            # A key that comes before the next knee does must not land on the last one.
            page.evaluate(PRESS, ["Enter", "3"])
            expect(page.locator("#name")).to_have_text(MARKUP)
            expect(current(page)).to_contain_text("hidden until you give yours")
            page.keyboard.type("l1")
            expect(current(page)).to_contain_text(re.compile("Left knee.*Model: KL.*Reader: KL-1"))
            open_case(page, "both.dcm")
            expect(current(page)).to_contain_text("Reader: KL-4")
            page.get_by_role("button", name="Agreement and export").click()
            expect(page.get_by_text("labelled: 3, of which 2 blind")).to_be_visible()
            with page.expect_download() as download:
                page.get_by_role("button", name="Export the labels").click()
            download.value.save_as(table := tmp_path / "downloads/labels.csv")
            expect(page.get_by_text("Blind labels: 2 of 3.")).to_be_visible()

        with review(tmp_path, page, reader="two", port=port):
            expect(page.locator("#reader")).to_have_text("two")
            open_case(page, "both.dcm")
            expect(current(page)).to_contain_text(re.compile("hidden until.*not yet read"))

    assert "labels is added" in command(workspace.root, "data", "add", table, succeeds=False)
    added = pd.read_csv(workspace.root / "data/labels/table.csv", dtype=str).fillna("")
    assert (list(added["side"]), list(added["label"][::2])) == (["R", "L", "L"], ["4", "1"])
    assert list(added["blind"]) == ["yes", "no", "yes"]
    assert list(added["person"]) == ["007", "007", ""]
    assert (workspace.root / "data/labels" / added["path"][0]).read_bytes() == files["both.dcm"]


def test_a_film_and_an_exam_can_be_looked_at_and_printed(tmp_path, mri_model):
    save(tmp_path / "both.dcm", as_dicom(film(seed=1)[0]))
    scanner = Scanner(np.random.default_rng(0)).exam()
    for number, data in enumerate(scanner.export()):
        save(tmp_path / f"study/{number}", data)
    with browser() as page, review(tmp_path, page, "both.dcm", "--model", mri_model):
        expect(current(page)).to_contain_text("hidden")
        page.get_by_label("Blind").uncheck()
        expect(page.locator("[data-heat]")).to_be_visible()
        seen = {drawn(page)}
        for key in "hcdif+":
            page.keyboard.press(key)
            seen.add(drawn(page))
        assert len(seen) == 7

        page.keyboard.press("f")
        place = page.locator("canvas").bounding_box()
        page.mouse.move(x := place["x"] + place["width"] / 2, y := place["y"] + place["height"] / 2)
        with page.expect_response(lambda response: response.request.method == "POST") as moved:
            page.mouse.down()
            page.mouse.move(x + 40, y, steps=3)
            page.mouse.up()
        with page.expect_response(lambda response: response.request.method == "POST") as restored:
            page.keyboard.press("b")
        after, before = (np.array(its.value.json()["knees"][0]["box"]) for its in (moved, restored))
        shift = 40 * 1.15 * (before[2] - before[0]) / min(place["width"], place["height"])
        assert np.abs(after - before - [shift, 0, shift, 0]).max() <= 1
        assert page.pdf().count(b"/Type /Page\n") == 1

        page.set_input_files("#folder", tmp_path / "study")
        expect(page.get_by_text("axial, slice 5")).to_be_visible()
        for key in ("ArrowDown", "v", "ArrowUp"):
            page.keyboard.press(key)
        expect(page.locator("figcaption")).to_have_text(
            ["axial, slice 4", "coronal, slice 5", "sagittal, slice 6"]
        )
        assert page.pdf().count(b"/Type /Page\n") == 1
        for width in (820, 390):
            page.set_viewport_size({"width": width, "height": 1000})
            assert page.evaluate("document.documentElement.scrollWidth") == width
