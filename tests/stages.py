"""Stages and commands in this process, for tests that are not about DVC or Prefect.

As commands, they spend most of their time on loading libraries.
"""

from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from typer.testing import CliRunner

from kneeml.cli.main import app
from kneeml.data.preprocessing import Preprocessing
from kneeml.errors import KneemlError

MODEL_STAGES = ("cohort", "search", "train", "package", "promote", "report")


def run_stages(workspace, name, *stages):
    for stage in stages:
        getattr(import_module(f"kneeml.pipeline.stages.{stage}"), stage)(workspace, name)


def prepare_data(workspace, name):
    """Check, index and preprocess a data set."""
    import_module("kneeml.pipeline.stages.check").check(workspace)
    run_stages(workspace, name, "index")
    with TemporaryDirectory(dir=workspace.root) as scratch:
        job = Preprocessing(workspace, name, Path(scratch))
        job.finish([found for rows in job.start() for found in job.prepare(rows)])


def command(folder, *words, succeeds=True):
    """What `kneeml` says. Only a refusal may stop it."""
    with chdir(folder):
        done = CliRunner().invoke(app, list(map(str, words)))
    if done.exception and not isinstance(done.exception, KneemlError):
        raise done.exception
    said = done.output + str(done.exception or "")
    assert (done.exception is None) == succeeds, said
    return said
