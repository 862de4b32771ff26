"""A lock on a registered model, for every workspace and machine that shares the registry.

MLflow has no compare-and-set. So each claimant writes a tag of its own and then reads them all,
and only one that finds itself alone goes on.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import uuid4

from kneeml.errors import KneemlError
from kneeml.registry.store import Store

PREFIX = "lock."
LEASE_SECONDS = 30.0
"""A holder makes a few calls to the registry. A claim that stands this long is a dead process's."""


@contextmanager
def locked(store: Store, name: str) -> Iterator[Callable[[], None]]:
    """Gives a check that the lock is still held, which it is not after a very long pause."""
    claim = f"{PREFIX}{uuid4().hex}"

    def require_held() -> None:
        if claim not in _claims(store, name):
            raise KneemlError(f"The registry was too slow, and {name} is unchanged. Try again.")

    # Claims are timed on this machine's clock, since another's may be set differently.
    first_seen: dict[str, float] = {}
    has_told = False
    try:
        while (claims := _claims(store, name)) != {claim}:
            if not claims:
                store.set_registered_model_tag(name, claim, "the champion is being read or changed")
                continue
            if claim in claims:
                store.delete_registered_model_tag(name, claim)
                # A new name, so that no rival takes a series of claims for one that never ended.
                claim = f"{PREFIX}{uuid4().hex}"
            for other in claims:
                waited = time.monotonic() - first_seen.setdefault(other, time.monotonic())
                if waited >= LEASE_SECONDS:
                    store.delete_registered_model_tag(name, other)
                elif waited > 2 and not has_told:
                    has_told = True
                    print(f"Waiting for another change to {name}.", file=sys.stderr, flush=True)
            time.sleep(random.SystemRandom().uniform(0, 0.2))
        yield require_held
    finally:
        store.delete_registered_model_tag(name, claim)


def _claims(store: Store, name: str) -> set[str]:
    return {key for key in store.get_registered_model(name).tags if key.startswith(PREFIX)}
