import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from kneeml.server.review.commands import open_review
from kneeml.server.review.routes import create_app
from kneeml.workspace import Workspace
from tests.films import as_dicom, film
from tests.helpers import crop, save
from tests.server.tiny import tiny_model

TOKEN = "5eed" * 12


class Page:
    """What the page's script asks of the server. Blind is off unless a call says otherwise."""

    def __init__(self, session, reader):
        self.session = session
        self.client = TestClient(create_app(session, {TOKEN: reader}), "http://127.0.0.1:8642")
        assert self.client.get("/", params={"token": TOKEN}).is_success
        self.client.params = {"blind": False}

    def get(self, path, status=200, **query):
        response = self.client.get(f"/api/{path}", params=query)
        assert response.status_code == status, response.text
        return response

    def number(self, name):
        return next(entry["id"] for entry in self.get("worklist").json() if entry["name"] == name)

    def case(self, name, **query):
        return self.get(f"cases/{self.number(name)}", **query).json()

    def decide(self, name, knee, status=200, blind=False, **changes):
        case = self.case(name, blind=blind)
        body = {"content": case["content"], "knee": knee} | changes
        response = self.client.post(f"/api/cases/{case['id']}", params={"blind": blind}, json=body)
        assert response.status_code == status, response.text
        found = response.json()
        return found.get("detail") or next(its for its in found["knees"] if its["knee"] == knee)

    def exported(self):
        return pd.read_csv(io.BytesIO(self.get("export").content), dtype=str, keep_default_na=False)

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
        return Page(
            open_review(workspace, list(map(Path, paths)), models, tmp_path / folder), reader
        )

    return start
