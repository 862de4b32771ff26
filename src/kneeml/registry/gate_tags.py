"""The gate's verdicts in a version's tags: as sentences for people, and as a record for code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kneeml.migrations.gate_tags import gate_record_from_sentences

if TYPE_CHECKING:
    from kneeml.evaluation.gate_rules import Verdict

PREFIX, RECORD = "gate.", "gate_record"


def gate_tags(verdicts: Mapping[str, "Verdict"]) -> dict[str, str]:
    floor = verdicts.get("floor")
    auc, chosen_by = (floor.auc, floor.chosen_by) if floor else (None, None)
    outcomes = {check: verdict.outcome for check, verdict in verdicts.items()}
    record = {"format": 1, "outcomes": outcomes, "validation_auc": auc and str(auc)}
    record["chosen_by"] = chosen_by
    sentences = {PREFIX + check: str(verdict) for check, verdict in verdicts.items()}
    return sentences | {RECORD: json.dumps(record)}


@dataclass
class GateRecord:
    checks: dict[str, str]
    """Each check's sentence."""
    outcomes: dict[str, str]
    """Whether each check `passed`, `failed` or gave a `warning`."""
    validation_auc: str | None
    """With its interval."""
    chosen_by: list[str] | None
    """The criterion's title, and its value with an interval. Releases 1 and 2 went by the AUC."""

    @staticmethod
    def from_tags(tags: Mapping[str, str]) -> "GateRecord":
        checks = {k.removeprefix(PREFIX): tags[k] for k in sorted(tags) if k.startswith(PREFIX)}
        record = json.loads(tags[RECORD]) if RECORD in tags else gate_record_from_sentences(checks)
        outcomes = dict(sorted(record["outcomes"].items()))
        return GateRecord(checks, outcomes, record["validation_auc"], record.get("chosen_by"))

    def having(self, outcome: str) -> dict[str, str]:
        return {key: text for key, text in self.checks.items() if self.outcomes.get(key) == outcome}
