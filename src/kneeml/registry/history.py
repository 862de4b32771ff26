"""Who changed a champion, when and why. Each change is a tag on the registered model."""

import getpass
import json
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from kneeml.privacy import git
from kneeml.registry.store import Store

PREFIX, PENDING = "history.", "pending_change"


@dataclass(frozen=True)
class Change:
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

    @staticmethod
    def now(
        store: Store,
        action: str,
        version: str,
        replaced: str,
        why: str,
        previous: str,
        by_hand: bool,
    ) -> "Pending":
        now = datetime.now(UTC)
        who = git(store.workspace.root, "config", "user.name") or getpass.getuser()
        change = Change(action, version, replaced, why, who, f"{now:%Y-%m-%d %H:%M} UTC")
        return Pending(change, f"{PREFIX}{now:%Y%m%d-%H%M%S-%f}", previous, by_hand)

    @staticmethod
    def find(tags: dict[str, str]) -> "Pending | None":
        if PENDING not in tags:
            return None
        values = json.loads(tags[PENDING])
        return Pending(Change(**values.pop("change")), **values)


def as_tag(record: Change | Pending) -> str:
    return json.dumps(asdict(record), ensure_ascii=False)


def history(store: Store, name: str) -> list[Change]:
    """The changes that have happened, oldest first."""
    model = store.get_registered_model(name)
    changes = {k: Change(**json.loads(v)) for k, v in model.tags.items() if k.startswith(PREFIX)}
    pending = Pending.find(model.tags)
    if pending and pending.change.version == str(model.aliases.get("champion")):
        changes[pending.key] = pending.change
    return [changes[key] for key in sorted(changes)]
