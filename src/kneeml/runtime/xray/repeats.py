"""Files that hold one exposure in several forms, such as a DICOM film and its JPEG preview.

The forms may differ in size and window, but not be cropped, turned or inverted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from ..case import read_input
from ..errors import Refusal
from ..imaging.archive import is_gzip, unpack
from ..imaging.dicom import is_dicom, number, open_dicom, text
from ..imaging.picture import open_picture
from ..imaging.pixels import resize
from ..imaging.radiograph import read_radiograph
from ..imaging.sides import described_side, tagged_side
from ..progress import progress_bar
from ..sessions import cores
from .detection import letterbox, overview

ALIKE = 0.76
"""From this correlation of their detail, two images are one exposure.

Real films of different knees reach 0.66, and their previews in another window stay above 0.8.
"""
SMALLER = 0.9
"""Below this share of its size, a picture may be a preview of another."""
SIZE, BLOCK = 64, 200
SKETCH, LIKELY = 256, 0.6
"""Sketches of this length miss a correlation of `ALIKE` by about 0.03, so theirs is above this."""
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


def find_repeats(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each lesser form of an exposure, its best one."""
    forms = _worth_decoding([form for path in dict.fromkeys(paths) if (form := _form(path))])
    forms.sort(key=Form.rank, reverse=True)
    repeats: dict[Path, Path] = {}
    for form, better in _alike(forms) if forms else ():
        if better.path not in repeats:
            repeats.setdefault(form.path, better.path)
    return repeats


def repeat_reasons(paths: Iterable[Path]) -> dict[str, str]:
    """For each lesser form of an exposure, why it gets no answer."""
    return {
        str(path): f"the same exposure as {best}, which counts in its place"
        for path, best in find_repeats(paths).items()
    }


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
    """Each form with each earlier one that it may repeat, and that looks the same."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), 2 * SIZE**2)
    sketches = np.zeros((len(forms), SKETCH), np.float32)
    bar = progress_bar("Comparing", len(forms), "file")
    with ThreadPoolExecutor(cores()) as pool, bar, TemporaryFile() as details:
        for place, detail in enumerate(pool.map(_detail, forms)):
            details.write(detail.astype(np.float32).tobytes())
            # A count sketch: a few sums with random signs keep a correlation roughly.
            sketch = (detail * signs).reshape(-1, SKETCH).sum(axis=0)
            sketches[place] = sketch / (np.linalg.norm(sketch) or 1)
            bar.update()

        def stored(place: int) -> NDArray[np.float32]:
            details.seek(place * signs.nbytes)
            return np.frombuffer(details.read(signs.nbytes), np.float32)

        for later, earlier in sorted(set(_likely(forms, sketches))):
            if stored(later) @ stored(earlier) > ALIKE:
                yield forms[later], forms[earlier]


def _likely(forms: Sequence[Form], sketches: NDArray[np.float32]) -> Iterator[tuple[int, int]]:
    """DICOM files are compared within a study. A picture states none, and could repeat any file."""
    by_key = defaultdict(list)
    for place, form in enumerate(forms):
        for key in form.keys:
            by_key[key].append(place)
    has_pictures = not all(form.is_dicom for form in forms)
    for group in [list(range(len(forms)))] if has_pictures else by_key.values():
        of_group = sketches[group]
        for start in range(0, len(group), BLOCK):
            is_near = of_group[start : start + BLOCK] @ of_group[: start + BLOCK].T > LIKELY
            for row, column in zip(
                *np.divmod(np.flatnonzero(is_near), is_near.shape[1]), strict=True
            ):
                later, earlier = group[start + row], group[column]
                if earlier < later and forms[later].may_repeat(forms[earlier]):
                    yield later, earlier
