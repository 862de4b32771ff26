"""Who can open the page, and the review's folder."""

import subprocess

import pytest
from starlette.testclient import TestClient

from kneeml.server.review.commands import open_study
from kneeml.server.review.guard import folder_of, link_of
from kneeml.server.review.routes import create_app
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace
from tests.helpers import crop, encode, save
from tests.server.review.conftest import TOKEN, open_to_others
from tests.server.tiny import tiny_model

BATCH = "0123456789abcdef"


def test_no_route_answers_without_the_token(review, tmp_path):
    app = review(save(tmp_path / "a.png", crop())).client.app
    top = f"/{folder_of(TOKEN)}/"
    calls = [("GET", f"{top}main.js"), ("GET", top), ("GET", "/"), ("GET", "//main.js")] + [
        (method, route.path.format(folder=top[1:-1], case=1, batch=BATCH))
        for route in app.routes
        for method in getattr(route, "methods", ())
    ]
    assert ("GET", f"{top}api/cases/1/images") in calls
    client = TestClient(app, address := "http://127.0.0.1:8642")
    for cookie in ("", "kneeml-review=", f"kneeml-review={TOKEN[:-1]}"):
        for method, path in calls:
            response = client.request(
                method, f"{address}{path}?token=é", headers={"Cookie": cookie}
            )
            assert response.status_code == 403
            assert "link that kneeml review printed" in response.text
    assert client.get("/").headers["Content-Type"].startswith("text/html")

    response = client.get(link_of(TOKEN), follow_redirects=False)
    assert response.headers["Location"] == top
    assert response.headers["Set-Cookie"] == (
        f"kneeml-review={TOKEN}; HttpOnly; Path={top}; SameSite=lax"
    )
    assert client.get(f"{top}api/cases/1/images").is_success


def test_a_readers_token_opens_no_other_link_and_one_browser_keeps_them_apart(films, tmp_path):
    seats = open_study(Workspace(tmp_path), [films], [str(tiny_model())], tmp_path / "k", "ab")
    by_token = {seat.reader * 9: seat for seat in seats}
    client = TestClient(create_app(seats[0].session, by_token), "http://127.0.0.1:8642")
    for token in by_token:
        assert client.get(f"/{folder_of(token)}/api/start").status_code == 403
        assert client.get(link_of(token)).is_success
    readers = [client.get(f"/{folder_of(token)}/api/start").json()["reader"] for token in by_token]
    assert readers == ["a", "b", "consensus"]
    cookie = {"Cookie": f"kneeml-review={'a' * 9}"}
    assert client.get(f"/{folder_of('b' * 9)}/api/start", headers=cookie).status_code == 403


@pytest.mark.parametrize("holds", [None, {}, {".gitignore": "*.log"}])
def test_the_folder_is_for_its_owner_alone_and_hidden_from_git(review, tmp_path, holds):
    folder = tmp_path / "kept"
    if holds is not None:
        folder.mkdir()
        folder.chmod(0o777)
        for name, text in holds.items():
            save(folder / name, text)
    client = review().client
    client.put(f"/api/uploads/{BATCH}", params={"name": "Doe/a.png"}, content=encode(crop()))
    assert client.post(f"/api/uploads/{BATCH}").json()["added"]
    assert open_to_others(folder) == []
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""
    Store(folder)
    assert (folder / ".gitignore").read_text().split() == [*(holds or {}).values(), "*"]
