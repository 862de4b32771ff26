"""Changes of champion that are killed, or that meet."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier

import pytest
from sqlalchemy import Engine, event

from kneeml.errors import KneemlError
from kneeml.registry import lock
from kneeml.registry.champion import make_champion, peek_state, read_state
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.overview import overview
from kneeml.registry.store import open_store
from kneeml.registry.versions import Version
from kneeml.runtime.bundle import BUNDLE
from tests.helpers import in_another_process
from tests.runtime.test_bundle import bundle


def crown(store, name, number, seen):
    return make_champion(Version.get(store, name, number), seen, "promoted", "why", by_hand=True)


def registered(store, name, versions):
    (package := store.workspace.root / name).joinpath(BUNDLE.parent).mkdir(parents=True)
    bundle(package / BUNDLE, 0.01)
    store.create_registered_model(name)
    for _ in range(versions):
        store.create_model_version(name, package.as_uri())
    crown(store, name, "1", read_state(store, name))
    return read_state(store, name)


def killed_in_write(store, name, seen, write):
    writes = count(1)

    @event.listens_for(Engine, "after_cursor_execute")
    def die(_connection, _cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and next(writes) == write:
            os._exit(9)

    crown(store, name, "2", seen)


def test_a_kill_at_any_write_leaves_a_true_history_and_a_change_whole_or_not_made(
    store, monkeypatch
):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0)
    champions = []
    for write in count(1):
        seen = registered(store, name := f"knee{write}", 2)
        if not (status := in_another_process(killed_in_write, store, name, seen, write)):
            break
        assert status == 9
        champions.append(champion := store.aliases(name)["champion"])
        made = [change.version for change in peek_state(store, name).history]
        assert made == sorted({"1", champion})
        assert ("promoted version 2" in "".join(overview(store)).split(f"{name}:")[1]) == (
            champion == "2"
        )
        state = read_state(store, name)
        assert [change.version for change in state.history] == made
        assert (state.champion, state.previous) == (champion, "1" if champion == "2" else "")
        assert (SET_ASIDE in store.get_model_version(name, "1").tags) == (champion == "2")
        assert len(store.get_registered_model(name).tags) == len(made)
        store.delete_registered_model(name)
    assert champions.count("1") > 1 < champions.count("2")


def test_of_changes_that_rest_on_one_champion_only_one_is_made(workspace, store):
    seen, together = registered(store, "knee", 5), Barrier(4)

    def change(number):
        store = open_store(workspace)
        together.wait()
        return crown(store, "knee", number, seen)

    with ThreadPoolExecutor(4) as pool:
        made = dict(zip("2345", pool.map(change, "2345"), strict=True))
    (winner,) = (number for number in made if made[number])
    state = read_state(store, "knee")
    assert [change.version for change in state.history] == ["1", winner]
    assert (state.champion, state.previous) == (winner, "1")


def test_a_holder_that_was_taken_for_dead_is_told(store, monkeypatch):
    registered(store, "knee", 1)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0)
    with lock.locked(store, "knee") as require_held:
        require_held()
        read_state(store, "knee")
        with pytest.raises(KneemlError, match="Try again"):
            require_held()
