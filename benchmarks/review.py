"""From a key to the next case on the screen, in a list of 5,000, while the model still scores it.

Usage: python -m benchmarks.review. The films are 16-bit DICOM phantoms of 3,000 x 2,400 pixels.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from tests.end_to_end.browser import browser, review_link
from tests.end_to_end.shell import free_port
from tests.films import as_dicom, film
from tests.helpers import save

COUNT, DISTINCT, ROUNDS, READING_MS = 5000, 50, 20, 2000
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


def main(folder):
    pixels = np.asarray(Image.fromarray(film("R")[0]).resize((2400, 3000)), np.uint16) * 16
    for number in range(COUNT):
        if number < DISTINCT:
            save(folder / f"in/{number:04}.dcm", as_dicom(pixels + np.uint16(number), 13))
        else:
            (folder / f"in/{number:04}.dcm").hardlink_to(folder / f"in/{number % DISTINCT:04}.dcm")
    command = "kneeml", "review", "in", "--port", free_port()
    with review_link(folder, *command) as link, browser() as page:
        page.goto(link)
        page.wait_for_selector("canvas", timeout=0)
        ways = {
            "The next case": ["ArrowRight"] * ROUNDS,
            "A grade saved, and the next case": [["2", "Enter"]] * ROUNDS,
            "Any case, from the list": list(range(0, 2 * ROUNDS, 2))[::-1],
        }
        for name, acts in ways.items():
            times = [page.wait_for_timeout(READING_MS) or page.evaluate(TIMED, act) for act in acts]
            print(
                f"{name}: median {np.median(times):.0f} ms, longest {max(times):.0f} ms", flush=True
            )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
