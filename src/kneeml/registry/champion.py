"""Changing a model's champion, so that a kill or a rival change leaves the registry true.

A change is noted first. Moving the `champion` alias then makes it happen, in one step. The history
and the other aliases follow, and whoever takes the lock next finishes them for a process that died.
"""

import getpass
import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from kneeml.privacy import git
from kneeml.registry.lock import locked
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.store import Store
from kneeml.registry.versions import Version

HISTORY, PENDING = "history.", "pending_change"
ROLLED_BACK = "rolled back to"


@dataclass(frozen=True)
class Change:
    """Who changed a champion, when and why. Each is a tag on the registered model."""

    action: str
    version: str
    replaced: str
    """The champion before, or blank."""
    why: str
    who: str
    when: str
    format: int = 1

    def __str__(self) -> str:
        return f"{self.when}  {self.who} {self.action} version {self.version}: {self.why}"


@dataclass(frozen=True)
class Pending:
    """A change that has begun. It has happened if, and only if, its version is champion."""

    change: Change
    key: str
    """Of its tag in the history."""
    previous: str
    """Where that alias belongs afterwards, or blank."""
    by_hand: bool
    format: int = 1


@dataclass(frozen=True)
class State:
    """What a decision about a model's champion rests on. A version that is absent is blank."""

    champion: str
    previous: str
    history: list[Change]
    """The changes that have happened, oldest first."""
    pending: Pending | None = field(compare=False)
    """A change that was under way, or interrupted, when this was read."""


def peek_state(store: Store, name: str) -> State:
    """It takes no lock, and changes nothing."""
    model = store.get_registered_model(name)
    champion, previous = (str(model.aliases.get(alias, "")) for alias in ("champion", "previous"))
    changes = {k: Change(**json.loads(v)) for k, v in model.tags.items() if k.startswith(HISTORY)}
    pending = None
    if values := json.loads(model.tags.get(PENDING, "{}")):
        pending = Pending(Change(**values.pop("change")), **values)
        if pending.change.version == champion:
            changes[pending.key], previous = pending.change, pending.previous
    return State(champion, previous, [changes[key] for key in sorted(changes)], pending)


def read_state(store: Store, name: str) -> State:
    with locked(store, name):
        return _settle(store, name)


def make_champion(version: Version, seen: State, action: str, why: str, by_hand: bool) -> bool:
    """It does nothing, and gives False, if another change has come since `seen` was read."""
    store, name, previous = version.store, version.name, seen.champion
    if action == ROLLED_BACK:
        rises = [c for c in seen.history if c.version == version.number and c.action != action]
        previous = rises[-1].replaced if rises else ""
    if previous and not Version.get(store, name, previous).is_intact():
        previous = ""
    now = datetime.now(UTC)
    who = git(store.workspace.root, "config", "user.name") or getpass.getuser()
    change = Change(action, version.number, seen.champion, why, who, f"{now:%Y-%m-%d %H:%M} UTC")
    pending = Pending(change, f"{HISTORY}{now:%Y%m%d-%H%M%S-%f}", previous, by_hand)
    with locked(store, name) as require_held:
        if _settle(store, name) != seen:
            return False
        store.set_registered_model_tag(name, PENDING, _as_tag(pending))
        require_held()
        store.set_registered_model_alias(name, "champion", version.number)
        _settle(store, name)
    return True


def _settle(store: Store, name: str) -> State:
    """Finish a change that has happened, and forget one that has not. Each step can be repeated."""
    state = peek_state(store, name)
    if not state.pending:
        return state
    if (change := state.pending.change).version == state.champion:
        store.set_registered_model_tag(name, state.pending.key, _as_tag(change))
        if state.previous:
            store.set_registered_model_alias(name, "previous", state.previous)
        else:
            store.delete_registered_model_alias(name, "previous")
        if store.aliases(name).get("challenger") == change.version:
            store.delete_registered_model_alias(name, "challenger")
        if state.pending.by_hand and change.replaced:
            why = f"for version {change.version}: {change.why}"
            store.set_model_version_tag(name, change.replaced, SET_ASIDE, why)
        store.delete_model_version_tag(name, change.version, SET_ASIDE)
    store.delete_registered_model_tag(name, PENDING)
    return state


def _as_tag(record: Change | Pending) -> str:
    return json.dumps(asdict(record), ensure_ascii=False)
