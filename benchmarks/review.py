"""From a key to the next case on the screen, in a list of 5,000: in a study, or alone.

Usage: python -m benchmarks.review study|alone. The cases that are shown are 16-bit DICOM phantoms
of 3,000 x 2,400 pixels. The others are small, to spare the disk. Alone, they are scored meanwhile.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from kneeml.server.review import REVIEW_FOLDER
from kneeml.server.review.commands import open_review, open_study
from kneeml.workspace import Workspace
from tests.end_to_end.browser import browser, review_links
from tests.end_to_end.shell import free_port
from tests.films import as_dicom, film
from tests.helpers import crop, save

COUNT, ROUNDS, READING_MS = 5000, 10, 2000
# It ends once the frame with the new case has been painted.
TIMED = """act => new Promise(done => {
    const start = performance.now();
    const name = document.getElementById("name"), before = name.textContent;
    new MutationObserver(() => name.textContent === before ||
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)))
    ).observe(name, {childList: true});
    if (typeof act === "number") document.querySelectorAll("#list button")[act].click();
    else for (const key of [act].flat())
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def main(folder, mode):
    small, films, workspace = as_dicom(crop(), PatientID="@@@@"), folder / "in", Workspace(folder)
    large = np.asarray(Image.fromarray(film("R")[0]).resize((2400, 3000)), np.uint16) * 16
    for number in range(COUNT):
        save(films / f"{number}.dcm", small.replace(b"@@@@", b"%04d" % number, 1))
    kept = folder / REVIEW_FOLDER
    if mode == "study":
        seats, words = open_study(workspace, [films], [], kept, ["first", "second"], 0.1), []
    else:
        seats, words = [open_review(workspace, [films], [], kept, "first")], ["in"]
    for entry in seats[0].worklist(blind=True)[: 3 * ROUNDS + 2]:
        path = Path(seats[0].session.item(seats[0].number(entry["id"])).files["image"])
        save(path, as_dicom(large, 13, PatientID=path.stem))
    command = "kneeml", "review", *words, "--port", free_port()
    with review_links(folder, len(seats), *command) as (link, *_), browser() as page:
        page.goto(link)
        page.wait_for_selector("canvas", timeout=0)
        measure(page, mode)


def measure(page, mode):
    ways = {
        "the next case": ["ArrowRight"] * ROUNDS,
        "a grade saved, and the next case": [["2", "Enter"]] * ROUNDS,
        "a case that was not fetched ahead": list(range(2 * ROUNDS + 2, 3 * ROUNDS + 2, 2))[::-1],
    }
    for name, acts in ways.items():
        times = [page.wait_for_timeout(READING_MS) or page.evaluate(TIMED, act) for act in acts]
        figures = f"median {np.median(times):.0f} ms, longest {max(times):.0f} ms"
        print(f"{mode.capitalize()}, {name}: {figures}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1])
