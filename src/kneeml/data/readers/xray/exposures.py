"""Files that hold one exposure in several forms, such as a DICOM film and its JPEG preview."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.exclusions import leave_out_copies
from kneeml.data.manifest import column_of, used
from kneeml.errors import Refusal
from kneeml.progress import progress_bar
from kneeml.runtime.case import read_input
from kneeml.runtime.imaging.archive import is_gzip, unpack
from kneeml.runtime.imaging.dicom import is_dicom, number, open_dicom, text
from kneeml.runtime.imaging.picture import open_picture
from kneeml.runtime.imaging.pixels import resize
from kneeml.runtime.imaging.radiograph import read_radiograph
from kneeml.runtime.imaging.sides import described_side, tagged_side
from kneeml.runtime.sessions import cores
from kneeml.runtime.xray.detection import letterbox, overview

ALIKE = 0.76
"""From this correlation of their detail, two images are one exposure.

Real films of different knees reach 0.66, and their previews in another window stay above 0.8.
"""
SMALLER = 0.9
"""Below this share of its size, a picture may be a preview of another."""
SIZE, BLOCK = 64, 500
FULL_SIZE = 1000
"""A DICOM file with this many pixels along a side goes before any picture of it."""


@dataclass(frozen=True)
class Form:
    """What a file's header says."""

    path: Path
    size: int
    """In pixels, along the longer side."""
    is_dicom: bool = False
    is_raw: bool = False
    keys: frozenset[tuple[str, ...]] = frozenset()
    """A DICOM file's instance and study, each with the patient and knee. Or a picture's stem."""

    def rank(self) -> tuple[int, ...]:
        is_lossless = self.path.suffix.lower() not in (".jpg", ".jpeg")
        return min(self.size, FULL_SIZE), self.is_dicom, not self.is_raw, self.size, is_lossless

    def may_repeat(self, better: "Form") -> bool:
        """Equal pixels under two patients or two names are no reason to leave one unanswered."""
        if self.is_dicom != better.is_dicom or self.keys & better.keys:
            return True
        return not self.is_dicom and self.size < SMALLER * better.size


def mark_repeats(cases: pd.DataFrame) -> pd.DataFrame:
    """Adds `refusal`, which is blank for all but the lesser forms of an exposure."""
    files = list(cases["file_image"]) if "file_image" in cases else [""] * len(cases)
    repeats = find_repeats(Path(file) for file in files if file and isinstance(file, str))
    reasons = {
        str(path): f"the same exposure as {best}, which counts in its place"
        for path, best in repeats.items()
    }
    return cases.assign(refusal=[reasons.get(file, "") for file in files])


def without_repeats(cases: pd.DataFrame) -> pd.DataFrame:
    """Of a manifest: a lesser form gets a `reason`, and so does its best if their labels differ."""
    if "file_image" not in cases:
        return cases
    cases, rows = cases.copy(), used(cases)
    files, sides = rows["file_image"].map(Path), column_of(rows, "side")
    for path, best in find_repeats(files).items():
        for side in set(sides[files == path]) & set(sides[files == best]):
            lesser, kept = (rows[(files == file) & (sides == side)] for file in (path, best))
            leave_out_copies(cases, kept, lesser)
    return cases


def find_repeats(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each lesser form of an exposure, its best one."""
    forms = _worth_decoding([form for path in dict.fromkeys(paths) if (form := _form(path))])
    forms.sort(key=Form.rank, reverse=True)
    repeats: dict[Path, Path] = {}
    for form, better in _alike(forms):
        if better.path not in repeats and form.may_repeat(better):
            repeats.setdefault(form.path, better.path)
    return repeats


def _form(path: Path) -> Form | None:
    with suppress(Refusal):  # Scoring names the cause.
        data = unpack(data) if is_gzip(data := read_input(path)) else data
        if not is_dicom(data):
            stem = (str(path.with_suffix("")),)
            return Form(path, max(open_picture(data).size), keys=frozenset([stem]))
        header = open_dicom(data, pixels=False)
        patient = [text(header, keyword) for keyword in ("PatientID", "PatientName")]
        knee = [tagged_side(header) or described_side(header), text(header, "PatientOrientation")]
        uids = filter(None, (text(header, "SOPInstanceUID"), text(header, "StudyInstanceUID")))
        return Form(
            path,
            int(max(number(header, "Rows", 0), number(header, "Columns", 0))),
            is_dicom=True,
            is_raw="PROCESSING" in text(header, "PresentationIntentType"),
            keys=frozenset((uid, *patient, *knee) for uid in uids),
        )
    return None


def _worth_decoding(forms: list[Form]) -> list[Form]:
    """Most folders hold films of different studies, or crops of one size, and need no look."""
    sizes = [form.size for form in forms if not form.is_dicom]
    if sizes and (len(sizes) < len(forms) or min(sizes) < SMALLER * max(sizes)):
        return forms
    counts = Counter(key for form in forms for key in form.keys)
    return [form for form in forms if any(counts[key] > 1 for key in form.keys)]


def _detail(form: Form) -> NDArray[np.float32]:
    """Which way brightness rises at each place of a small copy. Another window keeps that."""
    try:
        # A square holds a preview alike whether or not it was padded to one.
        square, _, _ = letterbox(overview(read_radiograph(read_input(form.path)), 6 * SIZE))
    except Refusal:
        return np.zeros(2 * SIZE**2, np.float32)
    slopes = np.array(np.gradient(resize(square, SIZE, SIZE)))
    directions = slopes / (np.hypot(*slopes) + 1)
    # All knees share the broad shapes.
    broad = [resize(resize(part, SIZE // 3, SIZE // 3), SIZE, SIZE) for part in directions]
    detail = (directions - broad).ravel()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1))


def _alike(forms: Sequence[Form]) -> Iterator[tuple[Form, Form]]:
    """Each form with each earlier one that looks the same. Two blocks are in memory at a time."""
    bar = progress_bar("Comparing", len(forms), "file")
    with ThreadPoolExecutor(cores()) as pool, bar, TemporaryFile() as blocks:
        for start in range(0, len(forms), BLOCK):
            details = np.array(list(pool.map(_detail, forms[start : start + BLOCK])))
            np.save(blocks, details)
            blocks.seek(0)
            alike = [details @ np.load(blocks).T > ALIKE for _ in range(0, start + 1, BLOCK)]
            for row, column in np.argwhere(np.tril(np.hstack(alike), start - 1)):
                yield forms[start + row], forms[column]
            bar.update(len(details))
