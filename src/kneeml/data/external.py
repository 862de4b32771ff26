"""A labelled set that is only measured on, and so has no splits."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.cohort import known_cases, with_truth
from kneeml.data.exclusions import ANOTHER_READING, NOT_BLIND, UNREADABLE, leave_out
from kneeml.data.index import describe_cases, with_other_files, without_copies
from kneeml.data.manifest import NAMELESS, prefixed, used, write_csv
from kneeml.data.people import real_ids
from kneeml.data.readers.archive import unzip
from kneeml.data.readers.recognising import as_new, refuse_unfit
from kneeml.data.readers.source import UNMATCHED, Source, named_files
from kneeml.data.readers.tables import table_advice
from kneeml.data.readings import is_blind
from kneeml.data.tasks import task_named
from kneeml.data.trained_on import MARKS, marks_of
from kneeml.errors import KneemlError
from kneeml.privacy import access_to, restrict
from kneeml.runtime.settings import Settings
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key
from kneeml.workspace.params.schema import AS_IT_IS, Model, Selection


def unpacked(path: Path, scratch: Path) -> Path:
    if not path.exists():
        raise KneemlError(f"{path} does not exist. Check the path.")
    is_zip = path.is_file() and path.suffix.lower() == ".zip"
    return unzip(path, scratch) if is_zip else path


def write_unmatched(source: Source, folder: Path) -> None:
    """It quotes headers, so the folder must be one that may hold patients' details."""
    (path := folder / UNMATCHED).unlink(missing_ok=True)
    if source.unmatched is not None and source.table:
        write_csv(source.unmatched, path)
        listed = (source.table.folder / file for file in source.unmatched["file"] if file)
        restrict(path, access_to([source.table.path, *listed], folder))


def finish_matched(source: Source, draft: Path) -> None:
    """A command's last step. Its files now name patients of films that were no input by name."""
    write_unmatched(source, draft)
    if source.unmatched is not None:
        access = access_to(named_files(source.cases), draft)
        for path in filter(Path.is_file, draft.rglob("*")):
            restrict(path, access)


def read_external(
    workspace: Workspace,
    place: Path,
    shown: Path,
    settings: Settings,
    select: Selection = AS_IT_IS,
    only_blind: bool = True,
) -> tuple[pd.DataFrame, Source, list[str]]:
    """A manifest with each case's `truth`, its source, and notes.

    Unreadable cases stay in, so that the model refuses them and they are counted.
    """
    model = Model(
        task=settings.task,
        datasets=["new"],
        label=settings.target.name,
        classes=settings.target.classes,
    )
    sources = task_named(model.task).reader
    if (source := sources.read_source(place, select, as_new)) is None:
        fault = f"{shown} is none of these: {sources.LAYOUTS}."
        advice = table_advice(place, select, sources.TABLE).lstrip()
        raise KneemlError(f"{advice} {fault}" if advice else f"{fault} Check the path.")
    refuse_unfit(source, place, select)
    source = replace(source, cases=source.cases.assign(split="test"))
    cases, notes = describe_cases(source, sources.fingerprint)
    cases = with_other_files(without_copies(cases), place, source)
    # Another reader's row is no further case, and a report would count it as an exclusion.
    cases = cases[cases["reason_code"] != ANOTHER_READING.code].reset_index(drop=True)
    if only_blind:
        leave_out(cases, (cases["reason"] == "") & ~is_blind(cases), NOT_BLIND)
    labels = prefixed(cases, "label_")
    column = next((c for c in (f"label_{model.label}", "label_label") if c in labels), None)
    if column is None:
        raise KneemlError(f"{shown} has no {model.label} labels. Add them to its table.")
    unreadable = cases["reason_code"] == UNREADABLE.code
    cases.loc[unreadable, ["reason", "reason_code"]] = ""
    cases.loc[unreadable & (cases["person"] == ""), "person"] = NAMELESS + "unreadable"
    further = {f"label_{target.name}": target.name for target in settings.targets[1:]}
    for name, title in {column: "label", **further}.items():
        allowed = task_named(model.task).conventions.ALLOWED[name]
        if name in labels and len(wrong := used(cases)[~used(cases)[name].isin(allowed)]):
            raise KneemlError(
                f"{shown}: the {title} of {wrong['case'].iloc[0]} is {wrong[name].iloc[0]!r:.40}, "
                f"and not one of {', '.join(filter(None, allowed))}. Correct these {len(wrong)} "
                "labels."
            )
    cases = with_truth(cases, cases[column], model).drop(columns="in_no_class")
    cases = cases.assign(person_id=real_ids(cases["person"]), own_ids="yes" * select.own_ids)
    known = cases[:0] if select.own_ids else known_cases(workspace)
    cases[MARKS] = marks_of(cases, find_key(workspace), known)
    return cases, source, notes
