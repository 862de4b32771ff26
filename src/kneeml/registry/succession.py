"""Changing a model's champion, so that a kill or a rival change leaves the registry true.

A change is noted first. Moving the `champion` alias then makes it happen, in one step. The other
aliases and tags follow, and whoever takes the lock next finishes them for a process that died.
"""

from dataclasses import dataclass, field

from kneeml.registry.history import PENDING, Change, Pending, as_tag, history
from kneeml.registry.lock import locked
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.store import Store, aliases


@dataclass(frozen=True)
class State:
    """What a decision about a model's champion rests on. A version that is absent is blank."""

    champion: str
    previous: str
    history: list[Change]
    resumed: Change | None = field(compare=False)
    """An interrupted change that had to be finished first."""


def read_state(store: Store, name: str) -> State:
    with locked(store, name):
        return _settle(store, name)


def change_champion(store: Store, name: str, seen: State, pending: Pending) -> bool:
    """It does nothing, and gives False, if another change has come since `seen` was read."""
    with locked(store, name) as require_held:
        if _settle(store, name) != seen:
            return False
        store.set_registered_model_tag(name, PENDING, as_tag(pending))
        require_held()
        store.set_registered_model_alias(name, "champion", pending.change.version)
        _finish(store, name, pending)
    return True


def _settle(store: Store, name: str) -> State:
    model, resumed = store.get_registered_model(name), None
    if pending := Pending.find(model.tags):
        if pending.change.version == str(model.aliases.get("champion")):
            _finish(store, name, pending)
            resumed = pending.change
        else:
            store.delete_registered_model_tag(name, PENDING)
    held = aliases(store, name) or {}
    return State(held.get("champion", ""), held.get("previous", ""), history(store, name), resumed)


def _finish(store: Store, name: str, pending: Pending) -> None:
    """Every step can be repeated."""
    change, held = pending.change, aliases(store, name) or {}
    store.set_registered_model_tag(name, pending.key, as_tag(change))
    if pending.previous:
        store.set_registered_model_alias(name, "previous", pending.previous)
    elif "previous" in held:
        store.delete_registered_model_alias(name, "previous")
    if held.get("challenger") == change.version:
        store.delete_registered_model_alias(name, "challenger")
    if pending.by_hand and change.replaced:
        why = f"for version {change.version}: {change.why}"
        store.set_model_version_tag(name, change.replaced, SET_ASIDE, why)
    store.delete_model_version_tag(name, change.version, SET_ASIDE)
    store.delete_registered_model_tag(name, PENDING)
