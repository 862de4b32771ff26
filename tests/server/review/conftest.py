import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from kneeml.server.review.commands import open_review, open_study
from kneeml.server.review.guard import folder_of
from kneeml.server.review.routes import create_app
from kneeml.workspace import Workspace
from tests.films import as_dicom, film
from tests.helpers import crop, save
from tests.server.tiny import tiny_model

TOKEN = "5eed" * 12


class Page:
    """What the page's script asks of the server. Blind is off unless a call says otherwise."""

    def __init__(self, seat):
        self.session, self.received = seat.session, []
        app = create_app(seat.session, {TOKEN: seat})
        self.client = TestClient(app, f"http://127.0.0.1:8642/{folder_of(TOKEN)}")
        assert self.client.get("/", params={"token": TOKEN}).is_success
        self.client.params = {"blind": False}
        self.client.event_hooks = {"response": [self.received.append]}

    def get(self, path, status=200, **query):
        response = self.client.get(f"/api/{path}", params=query)
        assert response.status_code == status, response.text
        return response

    def post(self, path, status=200, body=None, **query):
        response = self.client.post(f"/api/{path}", params=query, json=body)
        assert response.status_code == status, response.text
        return response.json()

    def number(self, name):
        return next(entry["id"] for entry in self.get("worklist").json() if entry["name"] == name)

    def case(self, name, **query):
        return self.get(f"cases/{self.number(name)}", **query).json()

    def decide(self, name, knee, status=200, blind=False, **changes):
        """`label` is short for that of the main question."""
        case = self.case(name, blind=blind)
        if "label" in changes:
            changes["labels"] = {case["questions"][0]["name"]: changes.pop("label")}
        body = {"content": case["content"], "knee": knee} | changes
        case = self.post(f"cases/{case['id']}", status, body, blind=blind)
        return case.get("detail") or next(one for one in case["knees"] if one["knee"] == knee)

    def exported(self, **query):
        data = self.get("export", **query).content
        return pd.read_csv(io.BytesIO(data), dtype=str, keep_default_na=False)

    def planes(self, name, what="images", **query):
        data = self.get(f"cases/{self.number(name)}/{what}", **query).content
        found = json.loads(data[4 : (start := 4 + int.from_bytes(data[:4], "little"))])
        for its in found:
            pixels = np.frombuffer(data, "<u2", np.prod(its["shape"]), start)
            its["pixels"], start = pixels.reshape(its["shape"]), start + pixels.nbytes
        return found


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return [path for path in paths if path.stat().st_mode & 0o077 and path.name != ".gitignore"]


@pytest.fixture
def films(tmp_path):
    for seed in (1, 2):
        save(tmp_path / f"in/both {seed}.dcm", as_dicom(film(seed=seed)[0], PatientID="Secret 7"))
    save(tmp_path / "in/crop.png", crop())
    save(tmp_path / "in/text.png", "no image")
    return tmp_path / "in"


@pytest.fixture
def review(tmp_path):
    def start(*paths, models=(), reader="one", workspace=None, folder="kept"):
        workspace, models = workspace or Workspace(tmp_path), [*map(str, models or [tiny_model()])]
        paths = list(map(Path, paths))
        return Page(open_review(workspace, paths, models, tmp_path / folder, reader))

    return start


@pytest.fixture
def study(tmp_path):
    """A page for each reader, and then that of the consensus."""

    def start(*paths, models=(), readers=("ann", "bob"), repeat=None, workspace=None):
        workspace, models = workspace or Workspace(tmp_path), [*map(str, models or [tiny_model()])]
        paths, folder = list(map(Path, paths)), tmp_path / "kept"
        return list(map(Page, open_study(workspace, paths, models, folder, readers, repeat)))

    return start
