"""Scoring the files in a folder that a model has not scored yet, and looking for drift."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.data.manifest import prefixed, read_csv, to_csv, write_csv
from kneeml.data.readers.source import passed_over
from kneeml.data.readers.xray.exposures import mark_repeats
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.drift import MIN_CASES, image_statistics
from kneeml.prediction.answering import require_no_error
from kneeml.prediction.drift import WINDOW, judge_drift
from kneeml.prediction.packages import STARTER, load_predictor, settings_of, stated_id
from kneeml.prediction.scoring import answer
from kneeml.privacy import access_to, restrict
from kneeml.registry.lookup import is_starter
from kneeml.registry.versions import find_version
from kneeml.runtime.folders import visible_files
from kneeml.runtime.hashing import digest
from kneeml.runtime.predictor import PHANTOM, Predictor
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.settings import Settings
from kneeml.server.review import REVIEW_FOLDER
from kneeml.server.review.store import DATABASE, Store
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import AS_IT_IS, Selection

SETTLED_SECONDS = 5
LEDGER_COLUMNS = ["stamp", "content", "model_id", "status", "reason"]
REPEAT, UNKNOWN = "same_exposure", "other"
"""In the column `codes`: for a lesser form of another file, and for a remark that has no code."""
SHOWN = 50
"""So many answers are listed on a run's page."""
MANY_REFUSED = 5, 0.2
"""It is a warning if all cases are refused, or at least this many cases, and this share."""


@dataclass(frozen=True)
class Scored:
    """It names no file, and quotes no reason, since it goes to Prefect."""

    lines: list[str]
    faults: list[str]
    """Why answers are missing."""
    drift: list[str]
    """Why the answers may be worse than the model's card says."""
    rows: Sequence[str] = ()
    """The answers, by their row in the run's file."""

    @property
    def warnings(self) -> list[str]:
        return [*self.faults, *self.drift]


def score_new(
    workspace: Workspace, model: str, folder: Path, select: Selection = AS_IT_IS
) -> Scored:
    """Each run with new files writes one CSV. Those files are the record of what was scored."""
    if not folder.is_dir():
        raise KneemlError(f"{folder} is no folder. Check the path.")
    package, name, title = _find(workspace, model)
    past, notes = _read_ledger(ledger := workspace.root / "scores" / name)
    cases = _cases(settings := settings_of(package), folder, select)
    notes += (unused := passed_over(folder, cases))
    new, copies, waiting, present = _unseen(cases, past)
    if waiting:
        notes.append(f"{count_of(waiting, 'cases', 'are')} still arriving, for the next run.")
    faults, rows = [], []
    if new.empty:
        lines = [f"Nothing new among the {len(cases)} cases in {folder}."]
        if cases.empty and unused:
            faults = [f"{folder} holds nothing that {title} reads. Check the folder and the model."]
    else:
        ledger.mkdir(parents=True, exist_ok=True)
        restrict(ledger, access_to([folder], ledger))
        answers = _score(package, new, file := ledger / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.csv")
        past = pd.concat([past, _placed(answers, file)], ignore_index=True)
        refused, counts = (answers["status"] != "ok").sum(), Counter(answers["prediction"].dropna())
        lines = [
            f"{len(new)} new of {len(cases)} cases: {len(answers) - refused} answers and {refused} "
            f"refusals by {title}, in {file}.",
            ", ".join(f"{prediction}: {count}" for prediction, count in sorted(counts.items())),
        ]
        lines += [f"Warning: {PHANTOM}."] * settings.phantom
        rows = _listed(answers, settings.target.class_names)
    if len(copies):
        restrict(ledger, access_to([folder], ledger))
        notes.append(
            f"{len(copies)} cases are copies of others, and are not scored again. "
            f"{_point_to_answers(copies, past, ledger)} says where their answers are."
        )

    # Warnings follow from the record, and not from this run, so that a retry repeats them.
    faults += _many_refused(past, present)
    model_id = stated_id(package)
    recent = _latest(past[(past["model_id"] == model_id) & (past["status"] == "ok")])
    drift = judge_drift(package, recent.to_dict("records"))
    if len(recent) < MIN_CASES:
        notes.append(f"Drift is judged once {MIN_CASES} cases are scored.")
    elif not drift:
        notes.append(f"No drift in the latest {len(recent)} cases.")
    received = judge_drift(package, _received(workspace, model_id))
    drift += [f"Among received images: {text}" for text in received]
    return Scored([*filter(None, lines), *notes], faults, drift, rows)


def _placed(answers: pd.DataFrame, file: Path) -> pd.DataFrame:
    """With each one's run, and its row as a spreadsheet counts it."""
    return answers.assign(run=file.stem, row=answers.index + 2)


def _point_to_answers(copies: pd.DataFrame, past: pd.DataFrame, ledger: Path) -> Path:
    """The table is named by its content, so runs that find the same copies share one."""
    places = past[["content", "row"]].assign(answers=past["run"] + ".csv")
    table = copies.merge(places, on="content")[["source", "answers", "row"]]
    file = ledger / "copies" / f"{hashlib.sha256(to_csv(table).encode()).hexdigest()[:12]}.csv"
    if not file.exists():
        write_csv(table, file)
    return file


def _score(package: Path, cases: pd.DataFrame, file: Path) -> pd.DataFrame:
    answers = pd.DataFrame(_answers(load_predictor(package), mark_repeats(cases)), dtype=object)
    # A case on which the model itself failed is not recorded, so the next run tries it again.
    if len(recorded := answers[answers["status"] != "error"]):
        write_csv(recorded, file)
    require_no_error(answers["status"], answers["reason"])
    return answers


def _last_run(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["run"].isin(rows["run"].tail(1))]


def _latest(rows: pd.DataFrame) -> pd.DataFrame:
    """The last run's, and earlier ones to fill the window."""
    return rows.tail(max(len(_last_run(rows)), WINDOW))


def _many_refused(past: pd.DataFrame, present: set[str]) -> list[str]:
    """A refusal counts for as long as its file is in the folder as it was."""
    for rows in (_last_run(past), _latest(past)):
        is_present = rows["stamp"].isin(present) | rows["content"].isin(present)
        is_refused = (rows["status"] != "ok") & (rows["codes"] != REPEAT)
        codes = rows.loc[is_refused & is_present, "codes"].fillna(UNKNOWN)
        limit = min(len(rows), max(MANY_REFUSED[0], MANY_REFUSED[1] * len(rows)))
        if len(codes) and len(codes) >= limit:
            return [
                f"{len(codes)} of {len(rows)} were refused among the latest cases, most often with "
                f"the code {codes.mode()[0]}. Their rows under scores/ say why. Replace their "
                "files, or take them out of the folder."
            ]
    return []


def _find(workspace: Workspace, model: str) -> tuple[Path, str, str]:
    """The package, its name, and that with its version."""
    if is_starter(workspace, model):
        return STARTER, model, model
    version = find_version(workspace, model)
    return version.package(), version.name, f"{version.name} version {version.number}"


def _received(workspace: Workspace, model_id: str) -> list[dict[str, Any]]:
    """The traits of what `kneeml listen` has lately scored here."""
    folder = workspace.root / REVIEW_FOLDER
    return Store(folder).arrivals(model_id, WINDOW) if (folder / DATABASE).exists() else []


def _listed(answers: pd.DataFrame, classes: Sequence[str]) -> list[str]:
    """Refusals come first, then answers with a warning, and the least sure before the others."""
    ranked = []
    for number, row in enumerate(answers.to_dict("records"), start=2):
        codes = ", ".join(code for code in row["codes"].split() if code != PHANTOM.code)
        outcome, probability = "refused", -1.0
        if prediction := row["prediction"]:
            # Of two classes, the column holds the positive one's probability.
            is_negative = len(classes) == 2 and prediction == classes[0]
            probability = 1 - row["probability"] if is_negative else row["probability"]
            status = "Confident" if row["confident"] else "A reader must check it"
            outcome = f"{prediction} (probability of {prediction}: {probability:.2f}). {status}"
        ranked.append((not codes, probability, number, f"Row {number}: {outcome}. {codes}".strip()))
    more = [f"The other {len(answers) - SHOWN} are in the file."] if len(answers) > SHOWN else []
    return [line for *_, line in sorted(ranked)[:SHOWN]] + more


def _read_ledger(folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """What earlier runs wrote, and a note on each of the user's own tables beside it."""
    tables, notes = [pd.DataFrame(columns=[*LEDGER_COLUMNS, "codes", "run", "row"])], []
    for path in sorted(folder.glob("*.csv")):
        if not re.fullmatch(r"\d{8}-\d{6}-\d{6}", path.stem):
            notes.append(f"{path} is no run's record, and was not read.")
            continue
        try:
            tables.append(_placed(read_csv(path), path))
            tables[-1][LEDGER_COLUMNS]
        except (ValueError, KeyError):
            raise KneemlError(
                f"{path} is the record of a run, and has been changed. Restore it, or rename it "
                "to have its cases scored again."
            ) from None
    return pd.concat(tables, ignore_index=True), notes


def _cases(settings: Settings, folder: Path, select: Selection) -> pd.DataFrame:
    inputs = preprocessor_for(settings.task).inputs(settings.preprocess)
    try:
        tables = task_named(settings.task).reader.arrivals(folder, inputs, select)
    except (KneemlError, OSError):  # Their messages can name a patient's file.
        raise KneemlError(f"{folder} cannot be read. `kneeml predict` on it says why.") from None
    return pd.concat([pd.DataFrame(columns=["case"]), *tables], ignore_index=True).fillna("")


def _unseen(
    cases: pd.DataFrame, past: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, int, set[str]]:
    """The new cases, the copies, how many are still arriving, and the stamps and contents of all.

    A file is known by its content. Its name, size and time only save reading it again.
    """
    copies, waiting, present = [], 0, set[str]()
    stamps, contents, rows = set(past["stamp"]), set(past["content"]), []
    for row in cases.to_dict("records"):
        named = [Path(row[column]) for column in prefixed(cases, "file_") if row[column]]
        files = [f for path in named for f in (visible_files(path) if path.is_dir() else [path])]
        try:
            states = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime) for f in files]
            stamp = hashlib.sha256(ascii(states).encode()).hexdigest()[:24]
            present.add(stamp)
            if stamp in stamps:
                continue
            if any(0 <= time.time() - state[2] < SETTLED_SECONDS for state in states):
                waiting += 1
                continue
            content = hashlib.sha256(b"".join(map(digest, files))).hexdigest()[:24]
        except OSError:
            # Scoring names the cause. Once the file can be read, it counts as new.
            stamp, content = "", hashlib.sha256(ascii(named).encode()).hexdigest()[:24]
        present.add(content)
        if content in contents:
            copies.append({"source": row["case"], "content": content})
        else:
            contents.add(content)
            rows.append(row | {"stamp": stamp, "content": content})
    return pd.DataFrame(rows), pd.DataFrame(copies), waiting, present


def _answers(predictor: Predictor, cases: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for case in cases.to_dict("records"):
        known_by = {"stamp": case["stamp"], "content": case["content"]}
        for knee in answer(predictor, case):
            statistics = {} if knee.array is None else image_statistics(knee.array)
            codes = " ".join(sorted(code or UNKNOWN for code in knee.codes))
            remarks = {"codes": REPEAT if case["refusal"] else codes}
            yield knee.row(predictor.columns) | statistics | known_by | remarks
