"""Which film a row of a table means. Where that is in doubt, the row gets none, and is listed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import pandas as pd

from kneeml.core.identity import Visit, is_placeholder
from kneeml.data.exclusions import TWO_KNEES, leave_out, left_out_lines
from kneeml.data.manifest import column_of
from kneeml.data.people import such_as
from kneeml.data.readers.dates import read_dates
from kneeml.data.readers.locating import files_below
from kneeml.data.readers.own_table import row_numbers
from kneeml.data.readers.source import UNMATCHED, Source
from kneeml.data.readers.tables import Table
from kneeml.data.readers.xray.label_columns import STUDY_KEYS, label_roles
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.case import Case, Prepared, read_input
from kneeml.runtime.errors import Notice
from kneeml.runtime.folders import is_system_file
from kneeml.runtime.imaging.archive import is_gzip, unpack
from kneeml.runtime.imaging.dicom import is_dicom, open_dicom
from kneeml.runtime.imaging.header import judge
from kneeml.runtime.imaging.sides import described_side, side_in, tagged_side
from kneeml.runtime.progress import progress_bar
from kneeml.runtime.sessions import cores
from kneeml.runtime.visits import acquired, visit_in
from kneeml.runtime.xray.files import is_image
from kneeml.runtime.xray.prepare import prepare
from kneeml.workspace import DATA

NO_KEY = Notice("unmatched", "the row names no study, or its date cannot be read")
NO_STUDY = Notice("unmatched", "no file is of the row's study")
OTHER_DAY = Notice("unmatched", "the patient has no study on that date")
AMBIGUOUS = Notice("unmatched", "the row fits several patients or visits")
OTHER_PATIENT = Notice("unmatched", "the study is another patient's than the row names")
NO_SIDE = Notice("unmatched", "the side is neither L nor R")
NO_FILM = Notice("unmatched", "no frontal film is known to show that knee")
OTHER_FILM = Notice("not_selected", "another film of that knee and visit is the one to use")
_NO_ROW = "no row names its study"
_SPARE = "its study has a row, and no grade goes to this film"
_MAY_HAVE_SEEN = (
    "The table holds a model's answers, and its grades count as blind. If the reader saw those "
    "answers, add a column `blind` that says no."
)
_LISTED = ["row", "side", "file", "person", *STUDY_KEYS, "reason"]
_LOOK = {"size": 224, "screens": True}


@dataclass(frozen=True)
class Film:
    """What a file's header says."""

    path: Path
    visit: Visit = field(default_factory=Visit)
    side: str = ""
    time: str = ""
    fault: str = ""
    """Why it is no frontal film of a knee."""

    def ids(self) -> dict[str, str]:
        """By the roles of a table."""
        visit = self.visit
        day = re.sub(r"^(\d{4})\D?(\d\d)\D?(\d\d)$", r"\1-\2-\3", visit.date)
        person = visit.person.id if visit.person else ""
        stated = {"accession": visit.accession, "study_uid": visit.study_uid}
        return {"person": person, "visit_date": day, **stated}


def with_films(table: Table, source: Source) -> Source:
    """The cases of a table, each with the file that shows its knee."""
    if "path" not in table.form.required:
        return _matched(table, source)
    cases, notes = source.cases.copy(), list(source.notes)
    graded = cases[cases["label_grade"] != ""]
    if label_roles(table.form) != ["label"]:
        # A row with two grades needs a film of two knees.
        pairs = graded[graded["case"].duplicated(keep=False) & graded["file_image"].map(_is_file)]
        films = [[Film(Path(file))] for file in pairs["file_image"]]
        chosen = _choose_all(films, column_of(pairs, "side"))
        leave_out(cases, pairs.index[[isinstance(one, Notice) for one in chosen]], NO_FILM)
    if {"use", "model_id", "prediction"} <= set(table.cells):
        leave_out(cases, graded.index[_is_spare(graded)], OTHER_FILM)
        notes += [] if "blind" in table.cells else [_MAY_HAVE_SEEN]
    return replace(source, cases=cases, notes=notes)


def _is_file(path: str) -> bool:
    return Path(path).is_file()


def _is_spare(cases: pd.DataFrame) -> "pd.Series[bool]":
    """In the table of `kneeml predict`, a film beside the one that it marks for use."""
    person, day = column_of(cases, "person"), column_of(cases, "extra_visit_date")
    visit = (person + " " + day).where((person != "") & (day != ""))
    visit = visit.fillna(column_of(cases, "extra_study_uid"))
    is_marked = cases["extra_use"].str.lower().isin(["true", "yes", "1"])
    has_marked = is_marked.groupby([visit, column_of(cases, "side")]).transform("any")
    return has_marked & ~is_marked & (visit != "")


def _matched(table: Table, source: Source) -> Source:
    films = _films_in(table.folder)
    if not any(film.visit != Visit() for film in films):
        raise KneemlError(
            f"{table.path} names studies, and no DICOM file in or below {table.folder} states one. "
            "Give --images FOLDER, or name the files in a column `path`."
        )
    studies, rows = _studies(table, films), row_numbers(source.cases)
    cases = source.cases.reset_index(drop=True).assign(row=rows.to_numpy())
    for key in ("person", "side", *(f"extra_{key}" for key in STUDY_KEYS)):
        cases[key] = column_of(cases, key)
    graded = cases[cases["label_grade"] != ""]
    candidates = [studies[row].fault or studies[row].films for row in graded["row"]]
    records, several = cases.to_dict("index"), 0
    for number, one in zip(graded.index, _choose_all(candidates, graded["side"]), strict=True):
        case = records[number]
        if isinstance(one, Notice):
            case |= {"reason": str(one), "reason_code": one.code}
            continue
        ids, several = one.film.ids(), several + (one.among > 1)
        case |= {f"extra_{key}": ids[key] for key in STUDY_KEYS}
        case |= {"file_image": str(one.film.path), "side": one.side}
        case["case"] = f"row {case['row']}: {one.film.path.relative_to(table.folder).as_posix()}"
        # The header has the zeros that the table may have lost.
        if _loose(case["person"]) == _loose(ids["person"]):
            case["person"] = ids["person"]
    cases = pd.DataFrame(records.values(), columns=cases.columns)
    if len(missed := cases[cases["reason"] != ""]) == len(graded):
        stating = {key: sum(bool(f.ids()[key]) for f in films) for key in ("person", *STUDY_KEYS)}
        raise KneemlError(
            f"{table.path}: none of its {len(graded)} grades matches a film in {table.folder}. "
            f"{'. '.join([*left_out_lines(missed), 'Of'])} the {len(films)} images, "
            f"{', '.join(f'{count} state the {key}' for key, count in stating.items())}. Check "
            "--images and --column, and whether an anonymiser has changed the ids."
        )

    named = {film for study in studies.values() for film in study.films}
    listed = _list_unmatched(table, cases, films, named)
    notes = [
        f"Matched {len(graded) - len(missed)} of {len(graded)} grades to a film. {len(missed)} "
        f"match none{such_as(missed.drop_duplicates('row'))}, and "
        f"{(listed['reason'] == _NO_ROW).sum()} frontal films have no row. {UNMATCHED} lists them."
    ]
    if several:
        notes.append(
            f"{several} knees have several frontal films at their visit. The one with the fewest "
            "warnings is used, and then the latest. If another was graded, name it under `path`."
        )
    return replace(
        source,
        cases=cases.drop(columns="row"),
        notes=[*source.notes, *notes],
        studies=[{film.path for film in study.films} for study in studies.values()],
        unmatched=listed,
    )


def _list_unmatched(
    table: Table, cases: pd.DataFrame, films: Sequence[Film], named: set[Film]
) -> pd.DataFrame:
    """The rows first, with their ids as they are written, and then the files."""
    written = table.cells.filter(["person", *STUDY_KEYS])
    rows = cases.loc[cases["reason"] != "", ["row", "side", "reason"]].join(written, on="row")
    in_use = set(cases["file_image"])
    files = [
        {
            "file": film.path.relative_to(table.folder).as_posix(),
            "side": film.side,
            **film.ids(),
            "reason": film.fault or (_SPARE if film in named else _NO_ROW),
        }
        for film in films
        if str(film.path) not in in_use
    ]
    listed = pd.DataFrame([*rows.astype(str).to_dict("records"), *files], columns=_LISTED)
    return listed.astype(object).fillna("").astype(str)


def _films_in(folder: Path) -> list[Film]:
    # A workspace holds copies of what was added to it.
    copies = folder / DATA if (folder / ".dvc").is_dir() else None
    paths = [path for path in sorted(files_below(folder)) if copies not in path.parents]
    paths = [path for path in paths if not is_system_file(Path(path.name)) and is_image(path)]
    films = []
    with progress_bar("Reading headers", len(paths), "file") as bar:
        for path in paths:
            films.append(_film(path))
            bar.update()
    return films


def _film(path: Path) -> Film:
    film = Film(path)
    try:
        with path.open("rb") as file:
            start = file.read(132)
        data = unpack(read_input(path)) if is_gzip(start) else None
        if not is_dicom(data or start):
            return Film(path, fault="a picture, with no header to name its study")
        header = open_dicom(data or path, pixels=False)
        side = tagged_side(header) or described_side(header)
        film = Film(path, visit_in(header), side, acquired(header))
        judge(header)
    except OSError as error:
        return Film(path, fault=f"the file cannot be read: {error.strerror}")
    except Refusal as refusal:
        return replace(film, fault=str(refusal))
    return film


@dataclass(frozen=True)
class _Study:
    films: Sequence[Film]
    """All that the row could mean."""
    fault: Notice | None = None


class _Ids:
    """The ids that headers state under one role, as a table's column may have spelt them."""

    def __init__(self, role: str, films: Iterable[Film], table: Table) -> None:
        cells = column_of(table.cells, role).str.lstrip("'")
        self.cells = cells.mask(cells.map(is_placeholder).astype(bool), "")
        self._written = set(self.cells)
        self._films: dict[str, dict[str, list[Film]]] = defaultdict(lambda: defaultdict(list))
        for film in films:
            if stated := film.ids()[role]:
                self._films[_loose(stated)][stated].append(film)

    def spellings(self, row: int) -> dict[str, list[Film]]:
        """7 may be what is left of 007, unless another row has 007. But 007 is never 7."""
        cell = self.cells[row]
        alike = self._films.get(_loose(cell), {})
        may_have_lost = cell.isdecimal() and not cell.startswith("0")
        if cell.startswith("0") or (cell in alike and not may_have_lost):
            return {cell: alike[cell]} if cell in alike else {}
        if len(alike) > 1:
            return alike
        return {id: films for id, films in alike.items() if id == cell or id not in self._written}


def _loose(id: str) -> str:
    """What is the same after a spreadsheet has made a number of it."""
    number = re.fullmatch(r"'?(\d+|\d{1,3}(?:[.,'\s]\d{3})+)(?:[.,]00?)?", id)
    return (re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else id.casefold()


def _studies(table: Table, films: Sequence[Film]) -> dict[int, _Study]:
    """By row. Its accession names the study, or else its UID, or else its patient and date."""
    people, *keys = (_Ids(role, films, table) for role in ("person", "accession", "study_uid"))
    key_of = {row: next((k for k in keys if k.cells[row]), None) for row in table.cells.index}
    undecided = [row for row, key in key_of.items() if not key and people.cells[row]]
    dates = read_dates(table, "visit_date", undecided) if "visit_date" in table.cells else {}
    # A study's own numbers for its people say nothing of the headers' ids.
    has_header_ids = any(map(people.spellings, key_of))

    def study(row: int) -> _Study:
        if not (key := key_of[row]) and not dates.get(row):
            return _Study([], NO_KEY)
        spellings = (key or people).spellings(row)
        if not (fitting := [film for alike in spellings.values() for film in alike]):
            return _Study([], NO_STUDY)
        if not key:
            if len(spellings) > 1:
                return _Study(fitting, AMBIGUOUS)
            if not (fitting := [f for f in fitting if f.ids()["visit_date"] == dates[row]]):
                return _Study([], OTHER_DAY)
        elif has_header_ids and people.cells[row]:
            ids = {"", *people.spellings(row)}
            if not (theirs := [film for film in fitting if film.ids()["person"] in ids]):
                return _Study(fitting, OTHER_PATIENT)
            fitting = theirs
        return _Study(fitting, AMBIGUOUS if len(set(map(_visit, fitting))) > 1 else None)

    return {row: study(row) for row in key_of}


def _visit(film: Film) -> tuple[str, ...]:
    """One patient's studies of one day are one visit, such as those of a left and a right knee."""
    visit = film.visit
    study = "" if visit.person and visit.date else visit.study_uid
    return visit.patient_id, visit.birth_date, visit.date, study


@dataclass(frozen=True)
class _Choice:
    film: Film
    side: str
    among: int = 1


def _choose_all(
    candidates: Sequence[Sequence[Film] | Notice], sides: Iterable[str]
) -> list[_Choice | Notice]:
    knees, choices = list(zip(candidates, sides, strict=True)), {}
    # One side after the other, so that two threads seldom look at the same film.
    order = sorted(range(len(knees)), key=lambda number: knees[number][1])
    with ThreadPoolExecutor(cores()) as pool, progress_bar("Matching", len(knees), "knee") as bar:
        for number, choice in pool.map(lambda n: (n, _choose(*knees[n])), order):
            choices[number] = choice
            bar.update()
    return [choices[number] for number in range(len(knees))]


def _choose(study: Sequence[Film] | Notice, written: str) -> _Choice | Notice:
    """Pixels are read only where the headers leave the film or its side open."""
    if isinstance(study, Notice):
        return study
    side, films = side_in(written.upper()), [film for film in study if not film.fault]
    if written and side not in ("L", "R"):
        return NO_SIDE
    if not side and len(films) == 1:
        return _Choice(films[0], "")
    if not side:
        sides = {side for film in films for side in _knees_in(film)}
        sides |= {film.side for film in films} & {"L", "R"}
        if len(sides) > 1:
            return TWO_KNEES
        if not (side := min(sides, default="")):
            return NO_FILM
    stated = [film for film in films if film.side == side]
    if len(stated) == 1 and all(film.side in ("L", "R") for film in films):
        return _Choice(stated[0], side)
    if not (showing := [film for film in films if side in _knees_in(film)] or stated):
        return NO_FILM
    # The rule of `kneeml predict`. Of equals, max takes the first, which is the first by name.
    # These warnings are counted without a model, so the two can differ on a close call.
    best = max(showing, key=lambda film: (-_knees_in(film).get(side, 0), film.time))
    return _Choice(best, side, len(showing))


def _knees_in(film: Film) -> Mapping[str, int]:
    """By side, how many warnings a knee draws. The side is blank if it is in doubt."""
    return _look(film.path.absolute(), film.path.stat().st_mtime_ns)


@cache
def _look(path: Path, modified: int) -> Mapping[str, int]:
    try:
        parts = prepare(Case({"image": read_input(path)}), _LOOK)
    except Refusal:
        return {}
    knees = {}
    for part in parts:
        warnings = part.warnings if isinstance(part, Prepared) else None
        is_sure = warnings is not None and not any(w.code.startswith("side_") for w in warnings)
        knees[str(part.fields["side"]) if is_sure else ""] = len(warnings or ())
    return knees
