"""Running the gate on a version, recording it, and moving the aliases.

An alias only ever moves to a model that has just answered, so a kill between two moves is safe.
"""

import hashlib
from pathlib import Path

import pandas as pd
from mlflow.entities.model_registry import ModelVersion

from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.gate_rules import Verdict
from kneeml.packaging.gate import run_gate, works
from kneeml.params.schema import Gate
from kneeml.prediction.packages import is_intact, load_predictor
from kneeml.tracking.card import refresh_card
from kneeml.tracking.history import history, record_change
from kneeml.tracking.lookup import ORIGINS, SET_ASIDE, gate_results
from kneeml.tracking.store import Store, aliases, champion
from kneeml.tracking.versions import package_of, register
from kneeml.training.record import RunRecord

ROLLED_BACK = "rolled back to"
MAX_REASON = 1000


def challenge(
    store: Store, version: ModelVersion, cases: pd.DataFrame, params: Gate, by: str = "dvc repro"
) -> bool:
    """Promote the version if it passes the gate, and say whether it is champion now.

    An experiment is only examined.
    """
    name, number = version.name, str(version.version)
    holder = champion(store, name)
    if holder and str(holder.version) == number:
        return True
    grounds = f"{params} {holder and holder.version} {cases[['digest', 'truth']].to_csv()}"
    grounds = hashlib.sha256(grounds.encode()).hexdigest()[:16]
    if why := _set_aside(store, version):
        store.set_model_version_tag(name, number, SET_ASIDE, why)
        return False
    if version.tags.get("lost_on") == grounds:
        return False

    verdicts = _examine(store, version, holder, cases, params)
    if store.workspace.experiment:
        return False
    if not (failed := [verdict for verdict in verdicts.values() if not verdict.passed]):
        _crown(store, version, holder, "promoted", f"it passed the gate in `{by}`")
        return True
    if works(verdicts):
        store.set_registered_model_alias(name, "challenger", number)
    if any(verdict.final for verdict in failed):
        store.set_model_version_tag(name, number, "lost_on", grounds)
    return False


def submit(
    store: Store, package: Path, record: RunRecord, cases: pd.DataFrame, by: str
) -> tuple[ModelVersion, bool]:
    """Register a package from outside the pipeline, and say whether it becomes champion."""
    name, workspace = record.model, store.workspace
    # `kneeml promote` runs the gate on these again.
    write_csv(cases, workspace.model(name).gated_on)
    found = register(store, name, package, record)
    for key in ORIGINS & record.tags.keys():
        store.set_model_version_tag(name, found.version, key, record.tags[key])
    won = challenge(store, found, cases, workspace.params().gate, by)
    return store.get_model_version(name, found.version), won


def standing(version: ModelVersion, is_champion: bool) -> str:
    name, number = version.name, version.version
    if is_champion:
        return f"{name} version {number} is champion. Try `kneeml predict {name} PATH`."
    checks = gate_results(version.tags).items()
    failed = "".join(f"\n  {key} {text}" for key, text in checks if text.startswith("failed"))
    return (
        f"{name} version {number} is not champion. To use it, name models:/{name}/{number}.{failed}"
    )


def _set_aside(store: Store, version: ModelVersion) -> str | None:
    """Why a person replaced these weights. Packaging them again does not bring them back."""
    versions = store.search_model_versions(f"name = '{version.name}'")
    same = [other for other in versions if other.run_id == version.run_id]
    held = aliases(store, version.name) or {}
    if held.get("champion") in {str(other.version) for other in same}:
        same = [version]
    return next((other.tags[SET_ASIDE] for other in same if SET_ASIDE in other.tags), None)


def promote(
    store: Store,
    version: ModelVersion,
    cases: pd.DataFrame,
    params: Gate,
    reason: str,
    force: bool,
) -> None:
    """A person's promotion. `force` overrules the gate's judgement of a model that works."""
    if force and not reason.strip():
        raise KneemlError("Forcing past the gate needs a reason. Give --reason.")
    why, holder = _checked(reason), champion(store, version.name)
    if holder and holder.version == version.version:
        raise KneemlError(f"Version {version.version} is champion already.")
    if holder and (version.tags.get("phantom"), holder.tags.get("phantom")) == ("true", "false"):
        raise KneemlError("A model of phantoms never replaces one of real data. Name another.")
    verdicts = _examine(store, version, holder, cases, params)
    failed = {check: verdict for check, verdict in verdicts.items() if not verdict.passed}
    if failed and not (force and works(verdicts)):
        remedy = "To promote it anyway, give --force and --reason."
        remedy = remedy if works(verdicts) else "It does not work, so it cannot be forced."
        lines = [f"  {check} {verdict}" for check, verdict in failed.items()]
        raise KneemlError("\n".join([f"Version {version.version} fails the gate:", *lines, remedy]))
    action = f"forced (past {', '.join(failed)})" if failed else "promoted"
    _crown(store, version, holder, action, why, by_hand=True)


def roll_back(store: Store, name: str, reason: str) -> str:
    """Make the previous champion champion again, and give its number."""
    why, held = _checked(reason), aliases(store, name) or {}
    if held.get("previous") in (None, held.get("champion")):
        raise KneemlError(f"{name} has no previous champion. See `kneeml models`.")
    version, holder = store.get_model_version(name, held["previous"]), champion(store, name)
    load_predictor(package_of(store, version))  # It refuses one that has changed or is broken.
    _crown(store, version, holder, ROLLED_BACK, why, by_hand=True)
    return held["previous"]


def _examine(
    store: Store,
    version: ModelVersion,
    holder: ModelVersion | None,
    cases: pd.DataFrame,
    params: Gate,
) -> dict[str, Verdict]:
    name, number = version.name, str(version.version)
    old = package_of(store, holder) if holder else None
    verdicts = run_gate(package_of(store, version), old, cases, params)
    for key in version.tags:
        if key.startswith("gate.") or key == "lost_on":
            store.delete_model_version_tag(name, number, key)
    for check, verdict in verdicts.items():
        store.set_model_version_tag(name, number, f"gate.{check}", str(verdict))
    if verdicts["intact"].passed:
        refresh_card(store, name, number)
    return verdicts


def _crown(
    store: Store,
    version: ModelVersion,
    holder: ModelVersion | None,
    action: str,
    why: str,
    by_hand: bool = False,
) -> None:
    name, number, old = version.name, str(version.version), str(holder.version) if holder else ""
    previous = old
    if action == ROLLED_BACK:
        rises = [c for c in history(store, name) if c.version == number and c.action != action]
        previous = rises[-1].replaced if rises else ""
    record_change(store, name, action, number, old, why)
    if by_hand and old:
        store.set_model_version_tag(name, old, SET_ASIDE, f"for version {number}: {why}")
    if SET_ASIDE in version.tags:
        store.delete_model_version_tag(name, number, SET_ASIDE)
    held = aliases(store, name) or {}
    if held.get("challenger") == number:
        store.delete_registered_model_alias(name, "challenger")
    # Until the champion has moved, a rollback needs `previous` as it is.
    if action == ROLLED_BACK:
        store.set_registered_model_alias(name, "champion", number)
    if previous and _is_whole(store, store.get_model_version(name, previous)):
        store.set_registered_model_alias(name, "previous", previous)
    elif "previous" in held:
        store.delete_registered_model_alias(name, "previous")
    store.set_registered_model_alias(name, "champion", number)


def _is_whole(store: Store, version: ModelVersion) -> bool:
    try:
        return is_intact(package_of(store, version))
    except KneemlError:
        return False


def _checked(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise KneemlError(f"--reason is over {MAX_REASON} characters. Shorten it.")
    return " ".join(reason.split()) or "no reason given"
