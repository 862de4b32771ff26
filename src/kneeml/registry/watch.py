"""Scoring the files in a folder that a model has not scored yet, and looking for drift."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.source import visible_files
from kneeml.errors import KneemlError
from kneeml.evaluation.drift import MIN_CASES, drift_warnings, traits
from kneeml.files import digest
from kneeml.manifest import prefixed, read_csv, write_csv
from kneeml.paths import SCORES
from kneeml.registry.contents import KNEE, Reference
from kneeml.registry.scoring import answer, load_predictor, request_of
from kneeml.registry.versions import find_version, package_of
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module

SETTLED_SECONDS = 5
WINDOW = 100
"""Drift is judged on a run's cases, and on earlier ones up to this many."""


@dataclass(frozen=True)
class Scored:
    lines: list[str]
    warnings: list[str]


def score_new(model: str, folder: Path) -> Scored:
    """Each run with new files writes one CSV. Those files are the record of what was scored."""
    if not folder.is_dir():
        raise KneemlError(f"{folder} is no folder. Check the path.")
    client, version = find_version(model)
    package, ledger = package_of(client, version), SCORES / version.name
    earlier = [read_csv(path) for path in sorted(ledger.glob("*.csv"))]
    past = pd.concat(earlier or [pd.DataFrame(columns=["stamp", "content", "model_id", "status"])])
    cases = _cases(Settings.load(package / KNEE), folder)
    new = _unseen(cases, past)
    if new.empty:
        return Scored([f"Nothing new among the {len(cases)} cases in {folder}."], [])

    answers = pd.DataFrame(_answers(load_predictor(package), new), dtype=object)
    write_csv(answers, file := ledger / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.csv")
    refused = (answers["status"] != "ok").sum()
    lines = [
        f"{len(new)} new of {len(cases)} cases: {len(answers) - refused} answers and {refused} "
        f"refusals by {version.name} version {version.version}, in {file}."
    ]
    rows = pd.concat([past[past["model_id"] == version.tags["model_id"]], answers])
    recent = rows[rows["status"] == "ok"].tail(max(len(answers) - refused, WINDOW))
    if len(recent) < MIN_CASES:
        return Scored([*lines, f"Drift is judged once {MIN_CASES} cases are scored."], [])
    seen = Reference.load(package)
    reference = seen.traits | {"probability": list(seen.probabilities.values())}
    warnings = drift_warnings(
        reference, {key: list(recent[key].astype(float)) for key in reference}
    )
    return Scored(
        lines + [f"No drift in the latest {len(recent)} cases."] * (not warnings), warnings
    )


def _cases(settings: Settings, folder: Path) -> pd.DataFrame:
    inputs = task_module(settings.task, "inference.prepare").inputs(settings.preprocess)
    found = task_module(settings.task, "data.sources").arrivals(folder, inputs)
    return pd.concat([pd.DataFrame(columns=["case"]), *found], ignore_index=True).fillna("")


def _unseen(cases: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """A file is known by its content. Its name, size and time only save reading it again."""
    stamps, contents, rows = set(past["stamp"]), set(past["content"]), []
    for row in cases.to_dict("records"):
        named = [Path(row[column]) for column in prefixed(cases, "file_") if row[column]]
        files = [f for path in named for f in (visible_files(path) if path.is_dir() else [path])]
        try:
            states = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime) for f in files]
            stamp = hashlib.sha256(ascii(states).encode()).hexdigest()[:24]
            if stamp in stamps or any(0 <= time.time() - s[2] < SETTLED_SECONDS for s in states):
                continue
            content = hashlib.sha256(b"".join(map(digest, files))).hexdigest()[:24]
        except OSError:
            # Scoring names the cause. Once the file can be read, it counts as new.
            stamp, content = "", hashlib.sha256(ascii(named).encode()).hexdigest()[:24]
        if content not in contents:
            contents.add(content)
            rows.append(row | {"stamp": stamp, "content": content})
    return pd.DataFrame(rows)


def _answers(predictor: Any, cases: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for case in cases.to_dict("records"):
        answers = answer(predictor, case)
        described: list[dict[str, float]] = [{}]
        if answers[0]["status"] == "ok":
            described = [traits(found.array) for found in predictor.prepare(request_of(case))]
        for said, more in zip(answers, described, strict=True):
            yield said | more | {"stamp": case["stamp"], "content": case["content"]}
