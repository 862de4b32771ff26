"""The gate's verdicts in a version's tags: as sentences for people, and as a record for code."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kneeml.migrations.gate_tags import gate_record_from_sentences

if TYPE_CHECKING:
    from kneeml.evaluation.gate_rules import Verdict

PREFIX, RECORD = "gate.", "gate_record"


def gate_tags(verdicts: Mapping[str, "Verdict"]) -> dict[str, str]:
    auc = verdicts["floor"].auc if "floor" in verdicts else None
    outcomes = {check: verdict.outcome for check, verdict in verdicts.items()}
    record = {"format": 1, "outcomes": outcomes, "validation_auc": auc and str(auc)}
    sentences = {PREFIX + check: str(verdict) for check, verdict in verdicts.items()}
    return sentences | {RECORD: json.dumps(record)}


def gate_results(tags: Mapping[str, str]) -> dict[str, str]:
    """Each check's sentence."""
    return {key.removeprefix(PREFIX): tags[key] for key in sorted(tags) if key.startswith(PREFIX)}


def checks_with(outcome: str, tags: Mapping[str, str]) -> dict[str, str]:
    outcomes = gate_outcomes(tags)
    return {key: text for key, text in gate_results(tags).items() if outcomes.get(key) == outcome}


def gate_outcomes(tags: Mapping[str, str]) -> dict[str, str]:
    """Whether each check `passed`, `failed` or gave a `warning`."""
    return dict(sorted(_record(tags)["outcomes"].items()))


def validation_auc(tags: Mapping[str, str]) -> str | None:
    """With its interval."""
    auc: str | None = _record(tags)["validation_auc"]
    return auc


def _record(tags: Mapping[str, str]) -> Any:
    if RECORD in tags:
        return json.loads(tags[RECORD])
    return gate_record_from_sentences(gate_results(tags))
