"""From answers to a study's table: whose knee each is, which film to use, and what has changed.

These rows name patients, and answers do not. They are for whoever gave the files, and nobody else.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import date
from typing import Any

from pydicom import Dataset

from ..core.identity import MOST_STUDIES, Visit
from .answer import Answer
from .case import Case
from .imaging.dicom import text
from .settings import Settings
from .visits import acquired, header_of, visit_in

Row = dict[str, Any]
GRADE_NOISE = {"b653b9df66e564be": 0.121}
"""By `noise_key`: 95% of pairs of images of one knee differ by less than this in expected grade.

The entry is the starter's, from benchmarks/grade_noise.py.
"""
WIDTH_NOISE = {"jsw_medial": 0.0011, "jsw_lateral": 0.0007}
"""The same by compartment, as a share of the tibia's width. It holds whichever model grades."""
IDS = ("person", "visit_date", "accession", "study_uid")
GRADE = "expected_grade"
TRENDS = {GRADE: GRADE, "jsw_medial": "jsw_medial_ratio", "jsw_lateral": "jsw_lateral_ratio"}
"""The column by which each is judged. Millimetres also move with a film's magnification."""
MEASURES = (*TRENDS.values(), "jsw_medial_mm", "jsw_lateral_mm")
SHARED_ID = "the patient id may stand for several people, by its birth dates, sexes or many studies"
DOUBTED_SIDE = "the side is in doubt"
OTHER_SPACING = "the first visit's millimetres are from another kind of spacing, or it has none"
OTHER_VIEW = "the first visit's film is of another view, such as AP in place of PA"
NO_FIRST_WIDTH = "a width could not be measured at the first visit"
_FACTS = ("_birth_date", "_sex", "_time", "_view", "_warnings", "_doubts_side")
_COMPARED = ("source", "status", "side", *IDS, *MEASURES, "jsw_spacing", *_FACTS)


def noise_key(settings: Settings) -> str:
    """It stays with an export, and is lost to an adaptation, whose noise is another.

    A calibration is fitted to one network, so its digits stand for the weights too.
    """
    calibration = settings.target.calibration
    parts = calibration.scale, calibration.biases, sorted(settings.preprocess.items())
    return hashlib.sha256(ascii([*parts, settings.test_views]).encode()).hexdigest()[:16]


class Table:
    def __init__(self, settings: Settings, answer_columns: Iterable[str]) -> None:
        self._of_answers = list(answer_columns)
        self.noise = WIDTH_NOISE | {GRADE: GRADE_NOISE.get(noise_key(settings))}
        self.added = dict.fromkeys(IDS, "string")
        """The columns that follow an answer's, with their types."""
        if settings.task == "xray":
            self.added |= {"films_at_visit": "long", "use": "boolean"}
        if measures := [name for name in MEASURES if name in self._of_answers]:
            self.added["first_visit_date"] = "string"
            self.added |= {f"{name}_change": "double" for name in measures}
            self.added |= {f"{name}_trend": "string" for name in TRENDS if TRENDS[name] in measures}
            self.added["change_note"] = "string"
        self.columns = [*self._of_answers, *self.added]

    def rows(self, case: Case, answers: Sequence[Answer]) -> list[Row]:
        """As far as one case decides them. `finish` takes them from here."""
        header = header_of(case)
        return [answer.row(self._of_answers) | _facts(answer, header) for answer in answers]

    def finish(self, read_rows: Callable[[], Iterable[Row]]) -> Iterator[Row]:
        """Each row in full. They are read twice, so that only a little of each stays in memory."""
        knees = [{key: row[key] for key in _COMPARED if key in row} for row in read_rows()]
        if "use" in self.added:
            answered = [knee for knee in knees if knee["status"] == "ok"]
            for of_person in _grouped(answered, lambda knee: knee["person"]):
                self._follow(of_person)
        for row, knee in zip(read_rows(), knees, strict=True):
            cells = row | {"use": False} | knee
            yield {name: cells.get(name) for name in self.columns}

    def _follow(self, of_person: list[Row]) -> None:
        """Adds the cells that compare one person's knees. Those of nobody come together too."""
        is_named = of_person[0]["person"] is not None
        is_shared = is_named and _may_be_several(of_person)

        def knee_at_visit(knee: Row) -> Hashable:
            day = knee["visit_date"] if is_named and not is_shared else None
            return knee["side"], day or knee["study_uid"] or id(knee)

        dated = []
        for films in _grouped(of_person, knee_at_visit):
            chosen = _film_to_use(films)
            for film in films:
                film |= {"films_at_visit": len(films), "use": film is chosen}
            if is_named and chosen["visit_date"]:
                if is_shared or chosen["_doubts_side"]:
                    chosen["change_note"] = SHARED_ID if is_shared else DOUBTED_SIDE
                else:
                    dated.append(chosen)
        for visits in _grouped(dated, lambda knee: knee["side"]):
            first, *later = sorted(visits, key=lambda knee: knee["visit_date"])
            for knee in visits:
                knee["first_visit_date"] = first["visit_date"]
            for knee in later:
                knee |= self._change(first, knee)

    def _change(self, first: Row, later: Row) -> Row:
        if first["_view"] and later["_view"] and first["_view"] != later["_view"]:
            return {"change_note": OTHER_VIEW}
        cells: Row = {}
        for name in MEASURES:
            if later.get(name) is None:
                continue
            if name.endswith("_mm") and later["jsw_spacing"] != first["jsw_spacing"]:
                cells["change_note"] = OTHER_SPACING
            elif first[name] is None:
                cells["change_note"] = NO_FIRST_WIDTH
            else:
                cells[f"{name}_change"] = later[name] - first[name]
        for name, measure in TRENDS.items():
            if (change := cells.get(f"{measure}_change")) is not None:
                cells[f"{name}_trend"] = _trend(change, self.noise.get(name))
        return cells


def _facts(answer: Answer, header: Dataset) -> Row:
    """A knee's ids, and under names with an underscore, what `finish` needs and never gives."""
    visit = visit_in(header)
    # In an exam's folder, the first file can be a stray one of another patient.
    if (study_uid := answer.uids.get("StudyInstanceUID", visit.study_uid)) != visit.study_uid:
        visit = Visit()
    return {
        "person": visit.person and visit.person.id,
        "visit_date": _iso_date(visit.date),
        "accession": visit.accession or None,
        "study_uid": study_uid or None,
        "_birth_date": visit.birth_date,
        "_sex": visit.sex if visit.sex in ("F", "M") else "",
        "_time": acquired(header),
        "_view": view if (view := text(header, "ViewPosition")) in ("AP", "PA") else "",
        "_warnings": len(answer.warnings),
        "_doubts_side": any(code.startswith("side_") for code in answer.codes),
    }


def _trend(change: float, noise: float | None) -> str:
    if noise is None:
        return "noise unknown"
    if abs(change) <= noise:
        return "within noise"
    return "increase" if change > 0 else "decrease"


def _film_to_use(films: list[Row]) -> Row:
    """No grade or width decides, which would bias a study. A retake comes after what it mends."""
    by_name = sorted(films, key=lambda film: film["source"])
    return max(by_name, key=lambda film: (-film["_warnings"], film["_time"]))


def _may_be_several(of_person: list[Row]) -> bool:
    """Some anonymisers give all patients one id."""
    limits = {"_birth_date": 1, "_sex": 1, "study_uid": MOST_STUDIES}
    return any(len({k[key] for k in of_person if k[key]}) > most for key, most in limits.items())


def _grouped(rows: list[Row], key: Callable[[Row], Hashable]) -> Iterable[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.values()


def _iso_date(stated: str) -> str | None:
    """Older files put dots in it."""
    try:
        return date.fromisoformat(stated.replace(".", "")).isoformat()
    except ValueError:
        return None
