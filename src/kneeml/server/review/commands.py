"""Opening what the command names, and serving the page or writing its labels."""

import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import uvicorn

from kneeml.errors import LOG, KneemlError
from kneeml.outputs import writing_file
from kneeml.server.review.discovery import dataset_items, dataset_named, find_items
from kneeml.server.review.export import export_labels
from kneeml.server.review.graders import load_graders
from kneeml.server.review.records import Item
from kneeml.server.review.routes import create_app
from kneeml.server.review.session import Session
from kneeml.server.review.store import DATABASE, Store
from kneeml.workspace import Workspace

HOST = "127.0.0.1"


def open_review(
    workspace: Workspace, paths: Sequence[Path], models: Sequence[str], folder: Path
) -> Session:
    graders = load_graders(workspace, models)
    items = [i for path in paths for i in _items(workspace, path, graders["mri"].views, folder)]
    session = Session(workspace, Store(folder), graders)
    session.open(items)
    return session


def _items(workspace: Workspace, path: Path, views: list[str], folder: Path) -> list[Item]:
    if name := dataset_named(workspace, path):
        print(f"Sides, boxes and drops go to {workspace.dataset(name).corrections}.")
        return dataset_items(workspace, name)
    items, notes = find_items(path, views, without=folder)
    if not items:
        raise KneemlError(" ".join([f"{path} holds no film and no exam. Check the path.", *notes]))
    for note in notes:
        LOG.warning("In %s, %s", path, note)
    return items


def serve(session: Session, reader: str, port: int) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        raise KneemlError(f"Port {port} is taken. Give another with --port.") from None
    reader, token = session.store.reader_named(reader), secrets.token_hex(24)
    app = create_app(session, {token: reader})
    # The access log would hold the token, and name the files that are uploaded.
    config = uvicorn.Config(app, log_level="error", access_log=False, lifespan="off")
    (scoring := Thread(target=session.score_all, args=[stop := Event()])).start()
    count, folder = len(session.items()), session.store.folder
    print(f"{count} cases, read by {reader}. Decisions go to {folder}.")
    print("Open this link in a browser, and keep it to yourself. Ctrl+C stops the page.")
    print(f"http://{HOST}:{port}/?token={token}", flush=True)
    try:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        stop.set()
        scoring.join()


def write_labels(
    workspace: Workspace, folder: Path, models: Sequence[str], reader: str, path: Path
) -> str:
    if not (folder / DATABASE).exists():
        raise KneemlError(f"{folder} holds no review. Run this where you read, or give --folder.")
    session = open_review(workspace, [], models[-1:], folder)
    reader, graders = session.store.reader_named(reader), list(session.graders.values())
    named = [one for one in graders if one.name in models]
    labelled = [one for one in graders if session.store.history(reader, one.question)]
    with writing_file(path, inputs=[folder]) as draft:
        table, note = export_labels(session, (named or labelled or graders)[0], reader)
        draft.write_bytes(table.encode())
    return note
