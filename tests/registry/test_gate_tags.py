import pytest

from kneeml.evaluation.gate_rules import Verdict
from kneeml.evaluation.intervals import Estimate
from kneeml.registry.gate_tags import GateRecord, gate_tags

SENTENCES = {
    "gate.floor": "failed: validation AUC 0.600 (0.500 to 0.700); the floor is 0.75",
    "gate.intact": "passed: its files match its id",
    "gate.subgroups": "warning: AUC of side L: 0.500*",
}
"""All that releases 1 and 2 stored."""
VERDICTS = {
    "intact": Verdict(True, "its files match its id"),
    "floor": Verdict(False, "worded in another way", auc=Estimate(0.6, 0.5, 0.7)),
    "subgroups": Verdict(True, "AUC of side L: 0.500*", warns=True),
}


@pytest.mark.parametrize("tags", [SENTENCES, gate_tags(VERDICTS)])
def test_outcomes_and_the_auc_are_read_from_every_releases_tags(tags):
    record = GateRecord.from_tags(tags)
    assert record.outcomes == {"floor": "failed", "intact": "passed", "subgroups": "warning"}
    assert record.having("failed") == {"floor": tags["gate.floor"]}
    assert record.validation_auc == "0.600 (0.500 to 0.700)"
    assert tags["gate.subgroups"] == SENTENCES["gate.subgroups"]


def test_a_version_that_was_not_measured_has_no_auc():
    assert GateRecord.from_tags({}).validation_auc is None
    changed = gate_tags({"intact": Verdict(False, "changed")})
    assert GateRecord.from_tags(changed).validation_auc is None
