"""Running the gate on a version, recording it, and moving the aliases.

The gate can take minutes, and holds no lock. If the champion changes meanwhile, it runs again.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.adapted_gate import AgainstParent
from kneeml.evaluation.gate_rules import Verdict
from kneeml.prediction.packages import load_predictor
from kneeml.registry.card import refresh_card, tag_figures
from kneeml.registry.champion import ROLLED_BACK, State, make_champion, read_state
from kneeml.registry.gate_tags import PREFIX, RECORD, gate_tags
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.packaging.gate import run_gate, works
from kneeml.registry.store import Store, open_store
from kneeml.registry.versions import Version, register, versions_of
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Gate

MAX_REASON = 1000
AGAINST_PARENT = "against_parent"
TRAILS = "trails"
"""A version's tag: the number of the best earlier champion, if that did better in the gate."""


def challenge(version: Version, cases: pd.DataFrame, params: Gate, by: str = "dvc repro") -> bool:
    """Promote the version if it passes the gate, and say whether it is champion now.

    An experiment is only examined.
    """
    store, name = version.store, version.name
    if (seen := read_state(store, name)).champion == version.number:
        return True
    if why := _set_aside(version, seen):
        version.tag({SET_ASIDE: why})
        return False
    grounds = f"{params} {seen.champion or None} {cases[['digest', 'truth']].to_csv()}"
    grounds = hashlib.sha256(grounds.encode()).hexdigest()[:16]
    if version.tags.get("lost_on") == grounds:
        return False

    verdicts = _examine(version, seen, cases, params)
    if store.workspace.experiment:
        return False
    failed = [verdict for verdict in verdicts.values() if not verdict.passed]
    why = f"it passed the gate in `{by}`"
    if not failed and make_champion(version, seen, "promoted", why, by_hand=False):
        return True
    if not failed or read_state(store, name) != seen:
        return challenge(version, cases, params, by)
    if works(verdicts):
        store.set_registered_model_alias(name, "challenger", version.number)
    if any(verdict.final for verdict in failed):
        version.tag({"lost_on": grounds})
    return False


def submit(
    workspace: Workspace,
    package: Path,
    record: RunRecord,
    cases: pd.DataFrame,
    figures: Mapping[str, object],
    by: str,
    adapted: AgainstParent | None = None,
) -> Version:
    """Register and gate a package from outside the pipeline, with its cross-validated figures."""
    # `kneeml promote` runs the gate on these again.
    write_csv(cases, workspace.model(record.model).gated_on)
    version = register(open_store(workspace), record.model, package, record)
    if adapted:
        version.tag({AGAINST_PARENT: adapted.to_json()})
    challenge(version, cases, workspace.params().gate, by)
    tag_figures(version, figures)
    return version


def standing(version: Version) -> str:
    name, number = version.name, version.number
    if version.is_champion():
        return f"{name} version {number} is champion. Try `kneeml predict {name} PATH`."
    remedy = f"To use it, name models:/{name}/{number}."
    if champion := version.store.aliases(name).get("champion"):
        remedy = f"Version {champion} stays so. To use this one, name models:/{name}/{number}."
    return f"{name} version {number} is not champion. {remedy}{_failures(version)}"


def promote(version: Version, cases: pd.DataFrame, params: Gate, reason: str, force: bool) -> None:
    """A person's promotion. `force` overrules the gate's judgement of a model that works."""
    if force and not reason.strip():
        raise KneemlError("Forcing past the gate needs a reason. Give --reason.")
    why, seen = _checked(reason), read_state(version.store, version.name)
    if seen.champion == version.number:
        raise KneemlError(f"Version {version.number} is champion already.")
    rival = Version.get(version.store, version.name, seen.champion).tags if seen.champion else {}
    if (version.tags.get("phantom"), rival.get("phantom")) == ("true", "false"):
        raise KneemlError("A model of phantoms never replaces one of real data. Name another.")
    verdicts = _examine(version, seen, cases, params)
    failed = [check for check, verdict in verdicts.items() if not verdict.passed]
    if failed and not (force and works(verdicts)):
        remedy = "To promote it anyway, give --force and --reason."
        remedy = remedy if works(verdicts) else "It does not work, so it cannot be forced."
        raise KneemlError(f"Version {version.number} fails the gate:{_failures(version)}\n{remedy}")
    action = f"forced (past {', '.join(failed)})" if failed else "promoted"
    if not make_champion(version, seen, action, why, by_hand=True):
        promote(version, cases, params, reason, force)


def roll_back(store: Store, name: str, reason: str) -> str:
    """Make the previous champion champion again, and give its number."""
    why, seen = _checked(reason), read_state(store, name) if store.aliases(name) else None
    resumed = seen and seen.pending and seen.pending.change
    if seen and resumed and (resumed.action, resumed.version) == (ROLLED_BACK, seen.champion):
        # Whoever repeats a command that was killed wants one step back, not two.
        return seen.champion
    if not seen or seen.previous in ("", seen.champion):
        raise KneemlError(f"{name} has no previous champion. See `kneeml models`.")
    version = Version.get(store, name, seen.previous)
    load_predictor(version.package())  # It refuses one that has changed or is broken.
    if not make_champion(version, seen, ROLLED_BACK, why, by_hand=True):
        raise KneemlError(
            f"The champion of {name} changed just now, so nothing was rolled back. See `kneeml "
            "models`."
        )
    return seen.previous


def _set_aside(version: Version, seen: State) -> str | None:
    """Why a person replaced these weights. Packaging them again does not bring them back."""
    same = [v for v in versions_of(version.store, version.name) if v.run_id == version.run_id]
    if any(other.number == seen.champion for other in same):
        same = [other for other in same if other.number == version.number]
    return next((other.tags[SET_ASIDE] for other in same[::-1] if SET_ASIDE in other.tags), None)


def _examine(
    version: Version, seen: State, cases: pd.DataFrame, params: Gate
) -> dict[str, Verdict]:
    store, name = version.store, version.name
    champion = Version.get(store, name, seen.champion) if seen.champion else None
    leader = _leader(champion) if champion else None
    stored = version.tags.get(AGAINST_PARENT)
    adapted = AgainstParent.from_json(stored) if stored else None
    rival, earlier = (other.package() if other else None for other in (champion, leader))
    verdicts = run_gate(version.package(), rival, cases, params, adapted, earlier)
    # The record goes first and comes last, so that it never stands beside other sentences.
    for key in [RECORD, "lost_on", TRAILS, *(PREFIX + check for check in version.gate.checks)]:
        version.untag(key)
    version.tag(gate_tags(verdicts))
    # Whoever forces a version past the gate accepts its loss.
    if all(verdict.passed for verdict in verdicts.values()):
        for check, other in [("champion", champion), ("erosion", leader)]:
            if other and check in verdicts and (verdicts[check].lead or 0) < 0:
                version.tag({TRAILS: other.number})
    if verdicts["intact"].passed:
        refresh_card(version)
    return verdicts


def _leader(champion: Version) -> Version | None:
    """None if it is gone, or if a person has set it aside."""
    if TRAILS not in champion.tags:
        return None
    versions = versions_of(champion.store, champion.name)
    leader = next((v for v in versions if v.number == champion.tags[TRAILS]), None)
    return leader if leader and SET_ASIDE not in leader.tags and leader.is_intact() else None


def _failures(version: Version) -> str:
    return "".join(f"\n  {check} {text}" for check, text in version.gate.having("failed").items())


def _checked(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise KneemlError(f"--reason is over {MAX_REASON} characters. Shorten it.")
    return " ".join(reason.split()) or "no reason given"
