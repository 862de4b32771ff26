import sys

from kneeml.pipeline.lock import other_pipelines
from tests.end_to_end.shell import run, started, until
from tests.helpers import save


def test_a_second_pipeline_in_one_workspace_is_refused(workspace):
    run(workspace.root, "dvc", "init", "--no-scm")
    save(workspace.root / "dvc.yaml", "stages: {wait: {cmd: touch begun && sleep 300}}")
    assert not other_pipelines(workspace)
    with started(workspace.root, "dvc", "repro") as dvc:
        until((workspace.root / "begun").exists, dvc)
        assert other_pipelines(workspace) == [dvc.pid]
        output = run(
            workspace.root, sys.executable, "-m", "kneeml.pipeline", "check", succeeds=False
        )
    assert f"Process {dvc.pid} is running this pipeline" in output
