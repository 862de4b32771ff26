"""The tutorial's own commands, in order, on phantoms."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.end_to_end.browser import review_link
from tests.end_to_end.shell import INSTALLED, free_port, listens, program, run, started, until
from tests.helpers import crop, save

pytestmark = pytest.mark.slow
TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def read_every_knee(link):
    """As a reader would, who changes no setting and sees the grade that was drawn."""
    with httpx.Client(base_url=link.partition("?")[0], trust_env=False, timeout=120) as client:
        client.get(link)
        for entry in client.get("api/worklist").json():
            case = client.get(url := f"api/cases/{entry['id']}").json()
            change = {"content": case["content"], "knee": case["knees"][0]["knee"]}
            labels = {"grade": int(case["name"][0])}
            client.post(url, json=change | {"labels": labels}).raise_for_status()


def test_the_tutorial_ends_with_an_adapted_model_that_is_served(tmp_path):
    program("curl")
    for seed in range(55):
        folder = "films" if seed < 40 else "more-films"
        save(tmp_path / folder / f"{seed % 5} {seed}.png", crop(seed, grade=seed % 5))
    blocks = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    lines = blocks.replace("5001", str(served := free_port())).splitlines()
    here, settings, said = tmp_path, INSTALLED | {"HOME": str(tmp_path)}, {}
    with ExitStack() as stack:
        while not (line := lines.pop(0)).startswith("mlflow models serve"):
            if line.startswith("cd "):
                here = tmp_path / line.removeprefix("cd ~/")
            elif line.startswith("kneeml review ~"):
                line += f" --port {free_port()}"
                with review_link(here, "bash", "-c", line, **settings) as link:
                    read_every_knee(link)
            else:
                said[line.split()[1]] = run(here, "bash", "-c", line, **settings)
        process = stack.enter_context(started(here, "bash", "-c", line, **settings))
        until(lambda: listens(served), process)
        answer = run(here, "bash", "-c", "\n".join(lines), **settings, no_proxy="*")

    adapted = here / "adaptations/knee-oa-site"
    model_id = json.loads((adapted / "metrics.json").read_text())["model_id"]
    (row,) = json.loads(answer)["predictions"]
    assert (row["status"], row["model_id"]) == ("ok", model_id)
    assert re.search(f"<h2>Methods.*{model_id}", (adapted / "report.html").read_text(), re.DOTALL)
    assert "Exported 55 knees" in said["review"]
    assert "Blind labels: 55 of 55." in said["review"]
    assert "15 knees" in said["compare"]
