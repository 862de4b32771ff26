"""`kneeml ui` with a schedule that fires, seen through Chromium."""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.end_to_end.shell import call, free_port, program, run, started, store, until
from tests.helpers import crop, save, set_params

pytestmark = pytest.mark.slow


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


@contextmanager
def browser():
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        expect.set_options(timeout=90_000)
        yield chromium.new_page(viewport={"width": 1300, "height": 900})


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
            look_at_prefect(page, prefect, scheduled["name"])
            look_at_mlflow(page, mlflow, store(scratch_lab))
            page.goto((scratch_lab / "artifacts/models/knee-oa/report/report.html").as_uri())
            expect(page.get_by_role("heading", name="Test results, on phantoms")).to_be_visible()
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert not page.evaluate("performance.getEntriesByType('resource').length")
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == 360

    with ui(scratch_lab) as (_, prefect, _):
        (kept,) = call(f"{prefect}/api/deployments/{ids['retrain']}/schedules")
        assert kept["active"]


def look_at_prefect(page, address, name):
    page.goto(f"{address}/runs")
    page.get_by_role("link", name=name).first.click(timeout=90_000)
    expect(page.get_by_text("knee-oa version 1 is champion.").first).to_be_attached()
    page.get_by_role("tablist").get_by_text("Task Runs").click()
    expect(page.get_by_role("link", name="report@knee-oa").first).to_be_visible()


def look_at_mlflow(page, address, client):
    experiments = [client.get_experiment_by_name("knee-oa").experiment_id]
    trials = client.search_runs(experiments, "run_name LIKE 'trial %'", max_results=2)
    runs, within = (quote(json.dumps(x)) for x in ([t.info.run_id for t in trials], experiments))
    page.goto(f"{address}/#/compare-runs?runs={runs}&experiments={within}")
    expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible()
    expect(page.get_by_role("tabpanel").get_by_text("trial_auc").last).to_be_attached()
    expect(page.get_by_text(trials[0].data.params["loss.alpha"]).first).to_be_attached()
    page.goto(f"{address}/#/models/knee-oa/versions/1")
    expect(page.get_by_role("heading", name="Version 1").first).to_be_visible()
    expect(page.get_by_text("champion", exact=False).first).to_be_visible()
    expect(page.get_by_text("For research, not for diagnosis.").first).to_be_visible()
