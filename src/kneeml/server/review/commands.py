"""Opening what the command names, and serving the page or writing its labels."""

import secrets
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread

import uvicorn

from kneeml.core.counts import count_of
from kneeml.data.manifest import to_csv
from kneeml.errors import LOG, KneemlError
from kneeml.outputs import writing_file
from kneeml.reporting.agreement import agreement_csv
from kneeml.server.review.consensus import study_readings
from kneeml.server.review.discovery import dataset_items, dataset_named, find_items
from kneeml.server.review.export import agreements_in, label_table, page_of
from kneeml.server.review.graders import Grader, load_graders
from kneeml.server.review.guard import link_of
from kneeml.server.review.readings import readings_of
from kneeml.server.review.records import Item, Study
from kneeml.server.review.routes import create_app
from kneeml.server.review.seats import ConsensusSeat, Seat, seats_of
from kneeml.server.review.session import Session
from kneeml.server.review.store import DATABASE, Store
from kneeml.server.review.study import enrol
from kneeml.workspace import Workspace

HOST = "127.0.0.1"


def study_in(folder: Path) -> Study | None:
    return Store(folder).study() if (folder / DATABASE).exists() else None


def open_review(
    workspace: Workspace, paths: Sequence[Path], models: Sequence[str], folder: Path, reader: str
) -> Seat:
    _refuse_study_reader(folder, reader)
    graders = load_graders(workspace, models)
    items = [i for path in paths for i in _items(workspace, path, graders["mri"], folder, False)]
    session = Session(workspace, Store(folder), graders)
    session.open(items)
    return Seat(session, session.store.reader_named(reader))


def open_study(
    workspace: Workspace,
    paths: Sequence[Path],
    models: Sequence[str],
    folder: Path,
    readers: Sequence[str] = (),
    repeat: float | None = None,
) -> list[Seat]:
    """The readers' seats, and then that of the consensus."""
    earlier = study_in(folder)
    graders = load_graders(workspace, models or (earlier.models if earlier else []))
    items = [i for path in paths for i in _items(workspace, path, graders["mri"], folder, True)]
    session = Session(workspace, Store(folder), graders)
    study = enrol(session.store, items, readers, repeat, models)
    session.include(session.store.study_items())
    return seats_of(session, study)


def _refuse_study_reader(folder: Path, reader: str) -> None:
    if (study := study_in(folder)) and reader.casefold() in map(str.casefold, study.readers):
        raise KneemlError(
            f"{reader} reads in the study in {folder}, and --reader would show them the model's "
            "answers. Leave it out to go on with the study, or give another --folder."
        )


def _items(
    workspace: Workspace, path: Path, mri: Grader, folder: Path, for_study: bool
) -> list[Item]:
    if name := dataset_named(workspace, path):
        if not for_study:
            print(f"Sides, boxes and drops go to {workspace.dataset(name).corrections}.")
        return dataset_items(workspace, name, for_study)
    items, notes = find_items(path, mri.views, without=folder)
    if not items:
        raise KneemlError(" ".join([f"{path} holds no film and no exam. Check the path.", *notes]))
    for note in notes:
        LOG.warning("In %s, %s", path, note)
    return items


def serve(seats: Sequence[Seat], port: int) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        raise KneemlError(f"Port {port} is taken. Give another with --port.") from None
    session, by_token = seats[0].session, {secrets.token_hex(24): seat for seat in seats}
    app = create_app(session, by_token)
    # The access log would hold the token, and name the files that are uploaded.
    config = uvicorn.Config(app, log_level="error", access_log=False, lifespan="off")
    links = {f"http://{HOST}:{port}{link_of(token)}": seat for token, seat in by_token.items()}
    print("\n".join(_announcement(links)), flush=True)
    stop = Event()
    if seats[0].mode != "alone":  # No list of a study waits for the model.
        stop.set()
    scoring = Thread(target=session.score_all, args=[stop])
    try:
        with suppress(KeyboardInterrupt):
            scoring.start()  # In here, or an early Ctrl+C would leave it running for ever.
            uvicorn.Server(config).run([listener])
    finally:
        stop.set()
        if scoring.is_alive():
            scoring.join()


def _announcement(links: dict[str, Seat]) -> list[str]:
    *_, last = links.values()
    store, kept = last.session.store, f"Decisions go to {last.session.store.folder}."
    if not isinstance(last, ConsensusSeat):
        return [
            f"{count_of(len(last.session.items()), 'cases')}, read by {last.reader}. {kept}",
            "Open this link in a browser, and keep it to yourself. Ctrl+C stops the page.",
            *links,
        ]
    kinds = [slot.kind for slot in store.slots(last.study.readers[0])]
    cases = count_of(kinds.count("first"), "cases")
    width = max(len(seat.reader) for seat in links.values())
    return [
        f"A study of {cases}, with {kinds.count('repeat')} read twice. {kept}",
        "Give each reader their own link, and keep the last one. Ctrl+C stops the pages.",
        *(f"{seat.reader:{width}}  {link}" for link, seat in links.items()),
    ]


def write_labels(
    workspace: Workspace, folder: Path, models: Sequence[str], reader: str | None, path: Path
) -> str:
    """A reader's, or else the study's, with its agreement beside them."""
    if not (folder / DATABASE).exists():
        raise KneemlError(f"{folder} holds no review. Run this where you read, or give --folder.")
    study = None if reader else study_in(folder)
    graders = load_graders(workspace, models[-1:] or (study.models if study else []))
    session = Session(workspace, store := Store(folder), graders)
    if study:
        session.include(store.study_items())
        readings = {task: study_readings(session, study, task) for task in graders}
    else:
        _refuse_study_reader(folder, reader := store.reader_named(reader or ""))
        if reader not in (readers := store.readers()):
            known = ", ".join(readers) or "none"
            raise KneemlError(f"{reader} has no labels to export. The readers here are {known}.")
        readings = {task: readings_of(session, task, reader) for task in graders}
    named = [task for task, grader in graders.items() if grader.name in models]
    labelled = [task for task in graders if any(readings[task])]
    grader = graders[(named or labelled or [*graders])[0]]
    table, note = label_table(readings[grader.task], grader)
    files = {path: to_csv(table)}
    if {*labelled} - {grader.task}:
        note += " The other kind of image has labels too: name a --model of that kind for them."
    if study:
        agreements = agreements_in(table, grader)
        page, figures = (path.with_name(f"{path.stem}-agreement.{end}") for end in ("html", "csv"))
        files |= {page: page_of(agreements, grader), figures: agreement_csv(agreements)}
        note += f"\nThe agreement is in {page}, and its figures are in {figures}."
        if store.is_reading_open():
            note += " The reading is still open, so keep these files from the readers."
    with ExitStack() as drafts:
        for place, text in files.items():
            drafts.enter_context(writing_file(place, inputs=[folder])).write_bytes(text.encode())
    return note
