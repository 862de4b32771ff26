"""Releases 1 and 2 stored the gate's verdicts only as sentences."""

import re
from collections.abc import Mapping
from typing import Any


def gate_record_from_sentences(verdicts: Mapping[str, str]) -> dict[str, Any]:
    auc = re.search(r"validation AUC (.*?\))", verdicts.get("floor", ""))
    outcomes = {check: verdict.partition(":")[0] for check, verdict in verdicts.items()}
    return {"outcomes": outcomes, "validation_auc": auc and auc[1]}


def upgrade_decision(stored: dict[str, Any]) -> dict[str, Any]:
    """A model's `decision.json`."""
    return stored if "outcomes" in stored else stored | gate_record_from_sentences(stored["checks"])
