"""Running the gate on a version, recording it, and moving the aliases.

The gate can take minutes, and holds no lock. If the champion changes meanwhile, it runs again.
"""

import hashlib
from pathlib import Path

import pandas as pd
from mlflow.entities.model_registry import ModelVersion

from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.gate_rules import Verdict
from kneeml.prediction.packages import is_intact, load_predictor
from kneeml.registry.card import refresh_card
from kneeml.registry.gate_tags import PREFIX, RECORD, checks_with, gate_tags
from kneeml.registry.history import Pending
from kneeml.registry.lookup import ORIGINS, SET_ASIDE
from kneeml.registry.packaging.gate import run_gate, works
from kneeml.registry.store import Store, aliases
from kneeml.registry.succession import State, change_champion, read_state
from kneeml.registry.versions import package_of, register
from kneeml.training.record import RunRecord
from kneeml.workspace.params.schema import Gate

ROLLED_BACK = "rolled back to"
MAX_REASON = 1000


def challenge(
    store: Store, version: ModelVersion, cases: pd.DataFrame, params: Gate, by: str = "dvc repro"
) -> bool:
    """Promote the version if it passes the gate, and say whether it is champion now.

    An experiment is only examined.
    """
    name, number = version.name, str(version.version)
    seen, version, holder = _contenders(store, version)
    if seen.champion == number:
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
    failed = [verdict for verdict in verdicts.values() if not verdict.passed]
    if not failed and _make_champion(
        store, version, seen, "promoted", f"it passed the gate in `{by}`"
    ):
        return True
    if not failed or read_state(store, name) != seen:
        return challenge(store, version, cases, params, by)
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
    version = register(store, name, package, record)
    for key in ORIGINS & record.tags.keys():
        store.set_model_version_tag(name, version.version, key, record.tags[key])
    won = challenge(store, version, cases, workspace.params().gate, by)
    return store.get_model_version(name, version.version), won


def standing(version: ModelVersion, is_champion: bool) -> str:
    name, number = version.name, version.version
    if is_champion:
        return f"{name} version {number} is champion. Try `kneeml predict {name} PATH`."
    checks = checks_with("failed", version.tags)
    failed = "".join(f"\n  {check} {text}" for check, text in checks.items())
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
    why, (seen, version, holder) = _checked(reason), _contenders(store, version)
    if seen.champion == str(version.version):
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
    if not _make_champion(store, version, seen, action, why, by_hand=True):
        promote(store, version, cases, params, reason, force)


def roll_back(store: Store, name: str, reason: str) -> str:
    """Make the previous champion champion again, and give its number."""
    why = _checked(reason)
    seen = read_state(store, name) if aliases(store, name) else None
    if seen and seen.resumed and seen.resumed.action == ROLLED_BACK:
        # Whoever repeats a command that was killed wants one step back, not two.
        return seen.champion
    if not seen or seen.previous in ("", seen.champion):
        raise KneemlError(f"{name} has no previous champion. See `kneeml models`.")
    version = store.get_model_version(name, seen.previous)
    load_predictor(package_of(store, version))  # It refuses one that has changed or is broken.
    if not _make_champion(store, version, seen, ROLLED_BACK, why, by_hand=True):
        raise KneemlError(
            f"The champion of {name} changed just now, so nothing was rolled back. See `kneeml "
            "models`."
        )
    return seen.previous


def _contenders(
    store: Store, version: ModelVersion
) -> tuple[State, ModelVersion, ModelVersion | None]:
    """The registry's state, and the version and the champion as they are in it."""
    seen = read_state(store, name := version.name)
    holder = store.get_model_version(name, seen.champion) if seen.champion else None
    return seen, store.get_model_version(name, version.version), holder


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
    # The record goes first and comes last, so that it never stands beside other sentences.
    for key in sorted(version.tags, key=lambda key: key != RECORD):
        if key.startswith(PREFIX) or key in (RECORD, "lost_on"):
            store.delete_model_version_tag(name, number, key)
    for key, value in gate_tags(verdicts).items():
        store.set_model_version_tag(name, number, key, value)
    if verdicts["intact"].passed:
        refresh_card(store, name, number)
    return verdicts


def _make_champion(
    store: Store, version: ModelVersion, seen: State, action: str, why: str, by_hand: bool = False
) -> bool:
    """False if the registry is no longer as it was `seen`."""
    name, number, previous = version.name, str(version.version), seen.champion
    if action == ROLLED_BACK:
        rises = [c for c in seen.history if c.version == number and c.action != action]
        previous = rises[-1].replaced if rises else ""
    if previous and not _is_whole(store, store.get_model_version(name, previous)):
        previous = ""
    pending = Pending.now(store, action, number, seen.champion, why, previous, by_hand)
    return change_champion(store, name, seen, pending)


def _is_whole(store: Store, version: ModelVersion) -> bool:
    try:
        return is_intact(package_of(store, version))
    except KneemlError:
        return False


def _checked(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise KneemlError(f"--reason is over {MAX_REASON} characters. Shorten it.")
    return " ".join(reason.split()) or "no reason given"
