"""Version 1 of the record of splits held ids and file names as they are."""

import re
from pathlib import Path
from typing import Any

from kneeml.core.key import Key


def names_a_key(record: Path) -> bool:
    """Whether it is of a later version."""
    return not re.search(rb'"format": 1\b', record.read_bytes())


def upgrade_splits(stored: dict[str, Any], key: Key) -> dict[str, Any]:
    if stored["format"] != 1:
        return stored
    places = {
        part: {key.code(text): split for text, split in stored[part].items()}
        for part in ("people", "files")
    }
    lists = {part: sorted(map(key.code, stored[part])) for part in ("from_train", "left_test")}
    return stored | places | lists | {"format": 2, "key": key.id}
