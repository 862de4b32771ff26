"""`kneeml review`, seen through Chromium."""

import re
import sqlite3
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.end_to_end.browser import browser, review_link, review_links
from tests.end_to_end.shell import free_port
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save
from tests.runtime.mri.hospital import Scanner
from tests.server.tiny import tiny_model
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
    wait_for_case(page, name)


def wait_for_case(page, name):
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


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
            row = page.locator("#list button").first.element_handle()
            open_case(page, "both.dcm")
            assert row.evaluate("row => row.isConnected")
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
            expect(page.get_by_text("Blind labels: 2 of 3.")).to_be_visible()
            with page.expect_download() as download:
                page.get_by_role("button", name="Export the labels").click()
            download.value.save_as(table := tmp_path / "downloads/labels.csv")
            expect(page.get_by_text("Exported 3 knees")).to_contain_text("Blind labels: 2 of 3.")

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
        x, y = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
        half = min(place["width"], place["height"]) / 1.15 / 2
        with page.expect_response(lambda response: response.request.method == "POST") as moved:
            # The first drag is on the knee, and only pans. The second is on the box's handle.
            for start in [(x, y), (x + 40, y - half)]:
                page.mouse.move(*start)
                page.mouse.down()
                page.mouse.move(start[0] + 40, start[1], steps=3)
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
        page.locator("canvas").last.dispatch_event("wheel", {"deltaY": 1})
        page.keyboard.press("ArrowDown")
        for name in ("both.dcm", "an uploaded exam"):
            open_case(page, name)
        expect(page.locator("figcaption")).to_have_text(
            ["axial, slice 4", "coronal, slice 5", "sagittal, slice 8"]
        )
        expect(current(page).get_by_role("group", name="ACL")).to_contain_text("intacttear")
        assert page.pdf().count(b"/Type /Page\n") == 1
        for width in (820, 390):
            page.set_viewport_size({"width": width, "height": 1000})
            assert page.evaluate("document.documentElement.scrollWidth") == width


def test_two_readers_share_a_browser_outlast_a_kill_in_a_save_and_reach_a_consensus(tmp_path):
    for seed in range(3):
        save(tmp_path / f"in/{seed}.dcm", as_dicom(crop(seed), PatientID=f"P{seed}"))
    port, database, faults = free_port(), tmp_path / "kneeml-review/review.db", []
    go_on = "kneeml", "review", "--port", port
    model = tiny_model("jsn_medial")
    begin = *go_on, "in", "--readers", "ann,bob", "--repeat", 0.4, "--model", model
    with browser() as ann:
        pages = ann, bob, chair = ann, ann.context.new_page(), ann.context.new_page()
        ann.context.on("weberror", faults.append)

        def open_links(links):
            for page, link in zip(pages, links, strict=True):
                page.goto(link)

        def read(page, place, keys, held):
            wait_for_case(page, f"Case {place}")
            page.keyboard.type(keys)
            expect(current(page)).to_contain_text(f"Reader: {held}, blind")
            expect(page.locator("aside")).not_to_contain_text("Model")
            page.keyboard.press("Enter")

        with review_links(tmp_path, 3, *begin) as links:
            open_links(links)
            expect(chair.get_by_text("The reading is under way")).to_be_visible()
            expect(ann.get_by_label("Blind")).to_be_hidden()
            read(ann, 1, "1", "KL-1")
            read(bob, 1, "32", "KL-3, Medial joint-space narrowing OARSI-2")
            for page in (ann, bob):
                wait_for_case(page, "Case 2")
            # While this reads, the save can begin to write but cannot end.
            other = sqlite3.connect(database)
            other.executescript("BEGIN; SELECT * FROM study")
            ann.keyboard.press("4")
            ann.keyboard.press("Enter")
            while not database.with_name("review.db-journal").exists():
                expect(ann.locator("#status")).to_have_text("Saving…")
        other.close()
        expect(ann.locator("#status")).to_contain_text("may not be saved")
        expect(ann.locator("#name")).to_have_text("Case 2")

        with review_links(tmp_path, 3, *go_on) as links:
            open_links(links)
            expect(ann.locator("#progress")).to_have_text("1 of 4 done.")
            expect(current(ann)).to_contain_text("not yet read")
            for place in (2, 3, 4):
                read(ann, place, "1", "KL-1")
                read(bob, place, "3", "KL-3")
            chair.get_by_role("button", name="Refresh").click()
            expect(chair.get_by_text("Every reader has finished")).to_be_visible()
            chair.once("dialog", lambda dialog: dialog.accept())
            chair.get_by_role("button", name="Close the reading").click()
            on_screen = {}
            for seed in range(3):
                wait_for_case(chair, f"{seed}.dcm")
                cells = chair.locator(".readings tr.warning td").all_text_contents()
                on_screen[f"P{seed}"] = [*cells, f"KL-{seed}"]
                press(chair, (str(seed), f"Consensus: KL-{seed}"))
                chair.keyboard.press("Enter")
            press(bob, ("0", "The reading has been closed"))
            chair.get_by_role("button", name="Agreement and export").click()
            with chair.expect_download() as download:
                chair.get_by_role("button", name="Export the labels").click()
            table = pd.read_csv(download.value.path(), dtype=str)
            with chair.context.expect_page() as agreement:
                chair.get_by_role("link", name="Open the agreement").click()
            expect(agreement.value.locator("body")).to_contain_text("ann, again")
    assert not faults
    assert len(table) == 11
    assert ("KL-" + table["label"]).groupby(table["person"]).agg(list).to_dict() == on_screen
    grades = table.groupby("reader")["label"].agg("".join)
    assert (grades["ann"], grades["bob"]) == ("1111", "3333")
