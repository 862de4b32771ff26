"""A small phantom OAI download, with the real one's traps."""

import gzip
import tarfile
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid

from kneeml.data.phantoms.crops import GRADE_SHARES
from kneeml.data.phantoms.films import draw_graded_film, draw_hand
from kneeml.data.readers.xray.oai import VISITS
from kneeml.data.readers.xray.oarsi import OAI_NAMES

PEOPLE = 200
Truth = dict[tuple[str, str, str], int | None]
"""Grades by person, series and side. None where the table's is blank."""


def write_download(folder: Path, seed: int, count: int = PEOPLE) -> Truth:
    """Everyone has a baseline film, every second person one at 24 months, and some a hand."""
    truth: Truth = {}
    for month, people in {"00m": range(count), "24m": range(0, count, 2)}.items():
        visit, top = VISITS[month], folder / "image03" / month
        contents = ["Folder,ParticipantID,StudyDate,Barcode,StudyDescription,SeriesDescription"]
        columns = [visit + name.upper() for name in ("barcdbu", "xrkl", *OAI_NAMES.values())]
        grades = ["|".join(["ID|SIDE|READPRJ", *columns])]
        for number in people:
            random = np.random.default_rng([seed, number, int(visit[1:])])
            person, series = str(1_000_000 + number), f"{visit[1:]}{number:05}1"
            knees = {side: int(random.choice(5, p=GRADE_SHARES)) for side in "RL"}
            knee_series = "Bilateral PA Fixed Flexion Knee" + (" " if month == "24m" else "")
            film, _, oarsi = draw_graded_film(knees, random)
            films = {series: (knee_series, film)}
            if number % 10 == 0:
                films[series[:-1] + "2"] = ("PA Right Hand", draw_hand(random))
            for name, (description, pixels) in films.items():
                place = f"0.C.2/{person}/20050101/{name}"
                contents.append(f"{place},{person},20050101,0166{name},OAI XRAY,{description}")
                _write_series(top / place, pixels, description, number)
            for code, (side, grade) in enumerate(knees.items(), start=1):
                blank = random.random() < 0.03
                truth[person, series, side] = None if blank else grade
                if random.random() < 0.3:
                    grades.append(f"{person}|{code}|37|0166{series}|{(grade + 2) % 5}" + "|3" * 6)
                cells = _oarsi_cells(oarsi[side], max(knees.values()), month)
                grades.append(f"{person}|{code}|15|0166{series}|{'' if blank else grade}|{cells}")
        (top / "contents.csv").write_text("\n".join(contents) + "\n")
        name = f"kxr_sq_bu{visit[1:]}.txt"
        (folder / (name if month == "00m" else name.upper())).write_text("\n".join(grades) + "\n")
    return truth


def _oarsi_cells(oarsi: dict[str, int], worse_grade: int, month: str) -> str:
    """Osteophytes are read only in people with osteoarthritis. Later narrowing has fractions."""
    cells = []
    for name in OAI_NAMES:
        if name.startswith("jsn"):
            cells.append(f"{oarsi[name]}{'.2' if oarsi[name] and month != '00m' else ''}")
        else:
            cells.append(str(oarsi[name]) if worse_grade >= 2 else ".")
    return "|".join(cells)


def _write_series(place: Path, pixels: NDArray[np.float32], description: str, number: int) -> None:
    inverted, dataset = number % 3 == 0, Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.ComputedRadiographyImageStorage, "CR"
    dataset.SOPInstanceUID, dataset.SeriesDescription = f"2.25.1{place.name}", description
    dataset.ImagerPixelSpacing = [0.56, 0.56]
    stored = np.rint(4095 * (1 - pixels if inverted else pixels)).astype(np.uint16)
    polarity = "MONOCHROME1" if inverted else "MONOCHROME2"
    dataset.set_pixel_data(stored, polarity, 12, generate_instance_uid=False)
    dataset.save_as(file := BytesIO(), enforce_file_format=True)

    place.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * pixels)).reduce(4).save(f"{place}_1x1.jpg")
    if number % 7:
        place.mkdir()
        (place / "001").write_bytes(file.getvalue())
        return
    member = tarfile.TarInfo("./001")
    member.size = len(file.getvalue())
    with (
        gzip.GzipFile(f"{place}.tar.gz", "wb", 1, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        archive.addfile(member, BytesIO(file.getvalue()))
