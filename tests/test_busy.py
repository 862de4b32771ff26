import sys

from kneeml.pipeline.lock import other_pipelines
from tests.end_to_end.shell import run, started, until
from tests.helpers import save


def test_a_second_pipeline_in_one_workspace_is_refused(workspace):
    run(workspace, "dvc", "init", "--no-scm")
    save(workspace / "dvc.yaml", "stages: {wait: {cmd: touch begun && sleep 300}}")
    assert not other_pipelines()
    with started(workspace, "dvc", "repro") as dvc:
        until((workspace / "begun").exists, dvc)
        assert other_pipelines() == [dvc.pid]
        output = run(workspace, sys.executable, "-m", "kneeml.stages.check", succeeds=False)
    assert f"Process {dvc.pid} is running this pipeline" in output
