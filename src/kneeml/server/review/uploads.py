"""Files that a reader drops onto the page. They are kept, since exported labels name them."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from kneeml.errors import KneemlError
from kneeml.server.review.discovery import find_items
from kneeml.server.review.private import close_tree
from kneeml.server.review.records import Item

MAX_DEPTH, MAX_NAME_BYTES = 16, 200


def upload_place(uploads: Path, batch: str, name: str) -> Path:
    """Folders and names are kept, because they can tell an exam's views apart."""
    parts = PurePosixPath(name).parts
    is_plain = all(
        part not in ("/", "..") and "\0" not in part and len(part.encode()) <= MAX_NAME_BYTES
        for part in parts
    )
    if not is_plain or not 0 < len(parts) <= MAX_DEPTH:
        raise KneemlError("This file's name is too long, or is no plain name. Rename it.")
    if (place := _batch_folder(uploads, batch).joinpath(*parts)).exists():
        raise KneemlError("Two of these files have one name. Add them one after the other.")
    return place


def uploaded_items(uploads: Path, batch: str, views: list[str]) -> tuple[list[Item], list[str]]:
    items, notes = find_items(folder := _batch_folder(uploads, batch), views)
    close_tree(folder)
    names = {batch: "an uploaded exam"}
    return [replace(i, origin="uploaded", name=names.get(i.name, i.name)) for i in items], notes


def _batch_folder(uploads: Path, batch: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{16}", batch):
        raise KneemlError("This is no upload. Load the page again.")
    return uploads / batch
