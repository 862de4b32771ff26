"""Opening what the command names, and serving it until Ctrl+C."""

import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import uvicorn

from kneeml.errors import LOG, KneemlError
from kneeml.server.review.discovery import dataset_items, dataset_named, find_items
from kneeml.server.review.graders import load_graders
from kneeml.server.review.records import Item
from kneeml.server.review.session import Session
from kneeml.server.review.store import Store
from kneeml.server.review.web.routes import create_app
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
    # The access log would hold the token, and name the files that are uploaded.
    config = uvicorn.Config(
        create_app(session, reader, token), log_level="error", access_log=False, lifespan="off"
    )
    stop = Event()
    scoring = Thread(target=session.score_all, args=[stop])
    scoring.start()
    print(
        f"{len(session.items())} cases, read by {reader}. Decisions go to {session.store.folder}."
    )
    print("Open this link in a browser, and keep it to yourself. Ctrl+C stops the page.")
    print(f"http://{HOST}:{port}/?token={token}", flush=True)
    try:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        stop.set()
        scoring.join()
