import re
from dataclasses import replace

import pytest

from kneeml.doctor import trial
from kneeml.doctor.machine import describe
from kneeml.models.sspe import exchange
from kneeml.workspace.params.presets import preset_names
from tests.helpers import save
from tests.stages import command


def test_a_damaged_registry_is_found(workspace):
    assert not any(finding.failed for finding in describe(workspace))
    save(workspace.database, "This is no database, and it is long enough to be read as one.")
    assert [finding.topic for finding in describe(workspace) if finding.failed] == ["Registry"]


@pytest.mark.slow
def test_each_preset_gets_a_time_and_training_passes_its_trial(tmp_path):
    timed = re.findall(r"(\w+) +\d+ \w+ for radiographs and \d+", command(tmp_path, "doctor"))
    assert timed == preset_names()
    said = command(tmp_path, "doctor", "--train")
    assert (said.count("CPU reference"), said.count("killed and resumed")) == (2, 1)


def test_the_trial_notices_a_step_that_differs_from_the_reference(monkeypatch):
    def doubled(drawn):
        return replace(drawn, weight=2 * drawn.weight)

    assert not next(trial.try_training()).failed
    monkeypatch.setattr(exchange.Sequences, "distinct", doubled)
    assert next(trial.try_training()).failed
