"""Who can open the page, and the review's folder."""

import subprocess

import pytest
from starlette.testclient import TestClient

from kneeml.server.review.store import Store
from tests.helpers import crop, encode, save
from tests.server.review.conftest import TOKEN, open_to_others

BATCH = "0123456789abcdef"


def test_no_route_answers_without_the_token(review, tmp_path):
    app = review(save(tmp_path / "a.png", crop())).client.app
    calls = [("GET", "/main.js"), ("GET", "/")] + [
        (method, route.path.format(number=1, batch=BATCH))
        for route in app.routes
        for method in getattr(route, "methods", ())
    ]
    assert ("GET", "/api/cases/1/images") in calls
    client = TestClient(app, "http://127.0.0.1:8642")
    for cookie in ("", f"kneeml-review-8642={TOKEN[:-1]}", f"kneeml-review-8643={TOKEN}"):
        for method, path in calls:
            response = client.request(method, f"{path}?token=é", headers={"Cookie": cookie})
            assert response.status_code == 403
            assert "link that kneeml review printed" in response.text
    assert client.get("/").headers["Content-Type"].startswith("text/html")

    response = client.get(f"/?token={TOKEN}", follow_redirects=False)
    assert response.headers["Location"] == "/"
    assert response.headers["Set-Cookie"] == (
        f"kneeml-review-8642={TOKEN}; HttpOnly; Path=/; SameSite=lax"
    )
    assert client.get("/api/cases/1/images").is_success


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
