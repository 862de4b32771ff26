"""`kneeml ui` with a schedule that fires, seen through Chromium."""

import json
import os
import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import psutil
import pytest
from playwright.sync_api import expect

from tests.end_to_end.browser import browser
from tests.end_to_end.shell import call, free_port, program, run, started, store, until
from tests.helpers import crop, save, set_params

pytestmark = pytest.mark.slow
TIMES = ("expected_start_time", "next_scheduled_start_time")


@contextmanager
def ui(folder):
    """Gives MLflow's address, Prefect's, and the process. It must stop when told to."""
    ports, log = [free_port(), free_port()], folder.parent / "ui.log"
    command = ["kneeml", "ui", "--mlflow-port", ports[0], "--prefect-port", ports[1]]
    with log.open("w") as file, started(folder, *command, output=file) as process:
        try:
            until(lambda: "Ctrl+C" in log.read_text(), process)
            family = psutil.Process(process.pid).children(recursive=True)
            yield *(f"http://127.0.0.1:{port}" for port in ports), process
        finally:
            process.terminate()
            assert process.wait(90) == 0, log.read_text()
    assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_lab_runs_from_the_browser(scratch_lab):
    program("chromium")
    os.utime(save(scratch_lab / "inbox/a.png", crop()), (0, 0))
    set_params({"gate.subgroups": ["side"]}, scratch_lab / "params.yaml")
    with ui(scratch_lab) as (mlflow, prefect, process):
        assert "already running" in run(scratch_lab, "kneeml", "ui", succeeds=False)
        api = f"{prefect}/api"
        ids = {found["name"]: found["id"] for found in call(f"{api}/deployments/filter", {})}
        assert set(ids) == {"prepare", "retrain", "score"}
        soon = (datetime.now(UTC) + timedelta(seconds=15)).isoformat()
        daily = {"schedule": {"interval": 86_400, "anchor_date": soon}}
        call(f"{api}/deployments/{ids['retrain']}/schedules", [daily])
        call(f"{api}/deployments/{ids['retrain']}/schedule", {})
        call(f"{api}/deployments/{ids['score']}/create_flow_run", {})

        def ended():
            runs = call(f"{api}/flow_runs/filter", {"sort": "START_TIME_ASC"})
            runs = [found for found in runs if found["deployment_id"] and found["end_time"]]
            return len(runs) == 2 and runs

        first, second = runs = until(ended, process, pause=2)
        assert [found["state_type"] for found in runs] == ["COMPLETED"] * 2
        assert first["end_time"] <= second["start_time"]
        (scheduled,) = [found for found in runs if found["auto_scheduled"]]
        assert len(list(scratch_lab.glob("scores/knee-oa/*.csv"))) == 1
        only = {"artifacts": {"flow_run_id": {"any_": [scheduled["id"]]}}}
        (summary,) = call(f"{api}/artifacts/filter", only)
        assert f"]({mlflow}" in summary["data"]
        assert "champion is version 1" in summary["data"]

        with browser() as page:
            look_at_prefect(page, prefect.replace("127.0.0.1", "localhost"), scheduled["name"])
            page.goto(
                re.search(r"Runs of knee-oa: +(\S+)", (scratch_lab.parent / "ui.log").read_text())[
                    1
                ]
            )
            expect(
                page.get_by_role("link", name=re.compile(r"knee-oa 20\d\d-")).first
            ).to_be_visible()
            look_at_mlflow(page, mlflow, store(scratch_lab))
            page.goto((scratch_lab / "store/data_docs/drawn/index.html").as_uri())
            expect(page.get_by_text("values must").first).to_be_visible()
            page.goto((scratch_lab / "artifacts/models/knee-oa/report/report.html").as_uri())
            expect(page.get_by_role("heading", name="Test results, on phantoms")).to_be_visible()
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert not page.evaluate("performance.getEntriesByType('resource').length")
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == 360

        edits = {"description": "Ours", "tags": ["nightly"], "parameters": {"folder": "new"}}
        call(f"{api}/deployments/{ids['score']}", edits, "PATCH")
        call(f"{api}/deployments/{ids['prepare']}/pause_deployment", {})
        often = {"schedule": {"interval": 3600}}
        call(f"{api}/deployments/{ids['score']}/schedules", [often])
        call(f"{api}/deployments/{ids['score']}/schedule", {})

    # Days pass, and a file arrives that the model cannot read.
    with closing(sqlite3.connect(scratch_lab / "store/prefect/prefect.db")) as database, database:
        times = ", ".join(f"{t} = datetime({t}, '-10 days') || '.000000'" for t in TIMES)
        where = "state_type = 'SCHEDULED' AND deployment_id = ?"
        missed = database.execute(f"UPDATE flow_run SET {times} WHERE {where}", [ids["score"]])
        assert missed.rowcount > 2
    os.utime(save(scratch_lab / "new/b.png", "no image"), (0, 0))
    with ui(scratch_lab) as (_, prefect, process):
        api = f"{prefect}/api"
        (kept,) = call(f"{api}/deployments/{ids['retrain']}/schedules")
        assert kept["active"]
        assert call(f"{api}/deployments/{ids['prepare']}")["paused"]
        assert edits.items() <= call(f"{api}/deployments/{ids['score']}").items()

        def in_state(name):
            return call(
                f"{api}/flow_runs/filter", {"flow_runs": {"state": {"name": {"any_": [name]}}}}
            )

        (failed,) = until(lambda: in_state("Failed"), process, pause=2)
        assert "1 of 1 were refused" in failed["state"]["message"]
        assert len(in_state("Cancelled")) == missed.rowcount - 1


def look_at_prefect(page, address, name):
    page.goto(f"{address}/runs")
    page.get_by_role("link", name=name).first.click(timeout=90_000)
    expect(page.get_by_text("knee-oa version 1 is champion.").first).to_be_attached()
    page.get_by_role("tablist").get_by_text("Task Runs").click()
    expect(page.get_by_role("link", name="report@knee-oa").first).to_be_visible()


def look_at_mlflow(page, address, client):
    experiments = [client.get_experiment_by_name("knee-oa").experiment_id]
    trials = client.search_runs(experiments, "run_name LIKE 'trial %'", max_results=2)
    assert re.fullmatch(
        r"trial \d \u03b5=\S+ \u03b1=\S+ N=\d( \(best, .*\))?", trials[0].info.run_name
    )
    runs, within = (quote(json.dumps(x)) for x in ([t.info.run_id for t in trials], experiments))
    page.goto(f"{address}/#/compare-runs?runs={runs}&experiments={within}")
    expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible()
    expect(page.get_by_role("tabpanel").get_by_text("trial_auc").last).to_be_attached()
    expect(page.get_by_text(trials[0].data.params["loss.alpha"]).first).to_be_attached()
    page.goto(f"{address}/#/models/knee-oa/versions/1")
    expect(page.get_by_role("heading", name="Version 1").first).to_be_visible()
    expect(page.get_by_text("champion", exact=False).first).to_be_visible()
    expect(page.get_by_text("For research, not for diagnosis.").first).to_be_visible()
