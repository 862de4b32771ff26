"""Who changed a champion, when and why. Each change is a tag on the registered model."""

import getpass
import json
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from kneeml.tracking.lineage import git
from kneeml.tracking.store import Store

PREFIX = "history."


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


def record_change(
    store: Store, name: str, action: str, version: str, replaced: str, why: str
) -> None:
    now = datetime.now(UTC)
    who = git(store.workspace.root, "config", "user.name") or getpass.getuser()
    change = Change(action, version, replaced, why, who, f"{now:%Y-%m-%d %H:%M} UTC")
    text = json.dumps(asdict(change), ensure_ascii=False)
    store.set_registered_model_tag(name, f"{PREFIX}{now:%Y%m%d-%H%M%S-%f}", text)


def history(store: Store, name: str) -> list[Change]:
    """Oldest first."""
    tags = store.get_registered_model(name).tags
    return [Change(**json.loads(tags[key])) for key in sorted(tags) if key.startswith(PREFIX)]
