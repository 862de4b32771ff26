"""A workspace's key. It lies under data/, so DVC carries it with the data and Git never does."""

import re
import secrets

from filelock import FileLock

from kneeml.core.key import Key
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.migrations.splits import names_a_key
from kneeml.workspace import Workspace

FETCH_IT = "Fetch it with `dvc pull`, or copy it from the workspace that the data came from."


def find_key(workspace: Workspace) -> Key | None:
    if not (path := workspace.key_file).exists():
        return None
    if not re.fullmatch(rb"[0-9a-f]{64}", secret := path.read_bytes().strip()):
        raise KneemlError(f"{path} is damaged. {FETCH_IT}")
    return Key(secret)


def require_key(workspace: Workspace) -> Key:
    """A workspace that has not needed one yet gets it now."""
    if key := find_key(workspace):
        return key
    records = sorted(workspace.root.glob("splits/*.json"))
    if keyed := [path for path in records if names_a_key(path)]:
        raise KneemlError(
            f"{workspace.key_file} is missing, and {keyed[0]} cannot be read without it. "
            f"{FETCH_IT} If it is lost, move splits/ away, and the splits are drawn again."
        )
    with FileLock(workspace.home.store / "key.lock"):
        if not workspace.key_file.exists():
            write_whole(workspace.key_file, f"{secrets.token_hex(32)}\n")
    return require_key(workspace)
