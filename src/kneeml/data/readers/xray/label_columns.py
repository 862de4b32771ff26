"""Tables that name a study and no file, or have a column of grades for each side or reader.

The role of such a column is `label`, then any side, then any reader: `label_left_reader_1`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from kneeml.core.target import OARSI_TARGETS
from kneeml.data.manifest import column_of
from kneeml.data.readers.dates import ORDERS
from kneeml.data.readers.header import name_columns, plain, which_column
from kneeml.data.readers.recognising import HEADERS
from kneeml.data.readers.several_readers import LABEL_ROLE, read_heading
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, TableForm
from kneeml.data.readers.xray.oarsi import oarsi_grades
from kneeml.errors import KneemlError
from kneeml.runtime.answer import EDGES
from kneeml.runtime.case import SIDE_OF
from kneeml.workspace.params.schema import Selection

_STUDY = "study|exam|examination|visit|x_?ray|xr|film|image|imaging|radiograph|scan|acquisition"
_KEY_HEADERS = {
    "accession": rf"(({_STUDY}|pacs|ris)_?)?(accession|acc)(_?(no|nr|num|number|id))?",
    "study_uid": r"study_?(instance_?)?uid",
    "visit_date": rf"((({_STUDY})_?)?date(_?time)?|date_of_({_STUDY}))"
    rf"(_({'|'.join(ORDERS.values())}))?",
}
STUDY_KEYS = tuple(_KEY_HEADERS)
_KEYS = ("path", *STUDY_KEYS)
"""The first that a table has names its knees."""
_EXAM, _KL_GRADE = {"exam", "exam_id", "examid", "examination"}, re.compile(r"(?i)k\W?l|kell|grade")


@dataclass(frozen=True)
class LabelForm(TableForm):
    recognises: bool = False
    """For new data. The pipeline only follows `select`, where `data add` keeps the outcome."""

    def fit(self, row: list[str], select: Selection) -> tuple[TableForm, Selection] | None:
        chosen = select.columns
        is_wide = any(role in STUDY_KEYS or any(_parts(role)) for role in chosen)
        if not is_wide and (reading := super().fit(row, select)):
            return reading
        headers = self._headers(row, chosen)
        keys = [key for key in _KEYS if key in headers]
        labels = list(filter(LABEL_ROLE.fullmatch, headers))
        if not (keys and labels) or not (self.recognises or is_wide):
            return None
        columns = {role: rivals[0] for role, rivals in headers.items()} | chosen
        names = name_columns(row, self.aliases, columns)
        # A table of MRI exams may have accessions too.
        if _EXAM & set(names) and labels == ["label"] and not _KL_GRADE.search(columns["label"]):
            return None
        is_sided = any(_parts(role)[0] for role in labels)
        # Columns of these names would otherwise pass for the role.
        columns |= {"side": ""} if is_sided else {}
        columns |= {role: "" for role in ("path", "label") if role in names and role not in columns}
        has_boxes = keys[0] == "path" and not is_sided
        optional = [role for role in self.optional if has_boxes or role not in EDGES]
        optional += [*_KEYS, *filter(LABEL_ROLE.fullmatch, chosen)]
        form = TableForm((keys[0], *labels), self.aliases, optional)
        reading = form.fit(row, select.model_copy(update={"columns": columns}))
        for role, rivals in headers.items() if reading else ():
            if len(rivals) > 1:
                raise KneemlError(f"In the table, {which_column(role, rivals)}")
        return reading

    def lacks(self, row: list[str], select: Selection) -> str:
        headers = replace(self, recognises=True)._headers(row, select.columns)
        faults = []
        if not set(_KEYS) & set(headers):
            faults.append(
                "None is known to name the film: give --column path=HEADER, or accession=HEADER, "
                "or both person=HEADER and visit_date=HEADER."
            )
        if not any(map(LABEL_ROLE.fullmatch, headers)):
            faults.append(
                "None is known as the KL grade: give --column label=HEADER or, for several "
                "columns, roles such as label_left, label_reader_1 and label_right_consensus."
            )
        return " ".join(faults)

    def _headers(self, row: list[str], chosen: Mapping[str, str]) -> dict[str, list[str]]:
        """Those that could be each key and label. Labels keep the table's order."""
        given = {r: [h] for r, h in chosen.items() if h and (r in _KEYS or LABEL_ROLE.fullmatch(r))}
        if not self.recognises:
            return given
        taken = set(map(plain, chosen.values()))
        free = {name: header for header in row if (name := plain(header)) and name not in taken}
        patterns = dict(_KEY_HEADERS)
        if not set(given) & set(_KEYS):
            # `source` is what `kneeml predict` calls the path.
            names = ["path", *self.aliases["path"], *(["source"] if "model_id" in free else [])]
            patterns["path"] = "path" if "path" in free else "|".join(names)
        keys = {
            role: headers
            for role, pattern in patterns.items()
            if role not in chosen
            and (headers := [free[name] for name in free if re.fullmatch(pattern, name)])
        }
        is_named = chosen.get("person") or any(re.fullmatch(HEADERS["person"], n) for n in free)
        dates = keys.pop("visit_date", [])
        if "path" in keys | given:
            keys = {role: keys[role] for role in keys if role == "path"}
        elif is_named and dates and (len(dates) == 1 or not keys):
            keys["visit_date"] = dates
        return keys | _labels(list(free.values()), chosen) | given


def label_roles(form: TableForm) -> list[str]:
    return list(filter(LABEL_ROLE.fullmatch, form.required))


def _parts(role: str) -> tuple[str, str]:
    """A label's side and reader."""
    match = LABEL_ROLE.fullmatch(role)
    return (SIDE_OF[match[1] or ""], match[2] or "") if match else ("", "")


def _labels(headers: list[str], chosen: Mapping[str, str]) -> dict[str, list[str]]:
    """Columns for each side go before one for both, and one grade before its readers'."""
    known = [(header, *read) for header in headers if (read := _read_header(header))]
    # Beside `KL`, a column such as `Reader 1` holds a name.
    is_worded = any(says_grade and "consensus" not in role for _, role, says_grade in known)
    roles = defaultdict(list)
    for header, role, says_grade in known:
        if role not in chosen and (says_grade or not is_worded or "consensus" in role):
            roles[role].append(header)

    def shape(role: str) -> tuple[bool, bool]:
        side, reader = _parts(role)
        return bool(side), not reader

    given = [role for role, header in chosen.items() if header and LABEL_ROLE.fullmatch(role)]
    best = max(map(shape, given or roles), default=None)
    return {role: rivals for role, rivals in roles.items() if shape(role) == best}


def _read_header(header: str) -> tuple[str, bool] | None:
    """Its role, and whether it speaks of a grade. With another word, as `KL 24m`, it has none."""
    heading = read_heading(header)
    if not heading or heading.is_repeat or heading.target not in ("grade", "label", ""):
        return None
    return (heading.role, bool(heading.target)) if heading.target or heading.reader else None


def by_knee(table: Table, source: Source, grade_of: Callable[[str], str]) -> Source:
    """From a case for each row to one for each knee. `with_readings` weighs its readers."""
    if (roles := label_roles(table.form)) == ["label"]:
        return source
    rows, notes, knees = source.cases, list(source.notes), []
    sides = dict.fromkeys(_parts(role)[0] for role in roles)
    if len(sides) > 1 and (name := next((n for n in OARSI_TARGETS if n in table.cells), None)):
        raise KneemlError(
            f"{table.path}: a row holds both knees, and {table.headers[name]} could be either's. "
            f"Give it a column for each, {name}_left and {name}_right."
        )
    for side in sides:
        readers = {role: _parts(role)[1] for role in roles if _parts(role)[0] == side}
        grades = table.cells.loc[rows.index, list(readers)].map(grade_of).rename(columns=readers)
        knee = rows.assign(label_grade=column_of(grades, ""), side=side or column_of(rows, "side"))
        features, rounded = oarsi_grades(_of_side(table.cells, side))
        knee, notes = knee.assign(**features.add_prefix("label_")), notes + rounded
        knees.append(knee.join(grades.drop(columns="", errors="ignore").add_prefix("extra_grade_")))
    cases = pd.concat(knees).sort_index(kind="stable").fillna("").reset_index(drop=True)
    return replace(source, cases=cases, notes=notes)


def _of_side(cells: pd.DataFrame, side: str) -> pd.DataFrame:
    """The columns such as `jsn_medial_left`, without that word."""
    split = {name: name.rpartition("_") for name in cells.columns}
    names = {name: stem for name, (stem, _, end) in split.items() if SIDE_OF.get(end) == side}
    return cells[list(names)].rename(columns=names)
