"""Who changed a champion, when and why. Each change is a tag on the registered model."""

import getpass
import json
import subprocess
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from mlflow import MlflowClient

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
    client: MlflowClient, name: str, action: str, version: str, replaced: str, why: str
) -> None:
    now = datetime.now(UTC)
    change = Change(action, version, replaced, why, _who(), f"{now:%Y-%m-%d %H:%M} UTC")
    text = json.dumps(asdict(change), ensure_ascii=False)
    client.set_registered_model_tag(name, f"{PREFIX}{now:%Y%m%d-%H%M%S-%f}", text)


def history(client: MlflowClient, name: str) -> list[Change]:
    """Oldest first."""
    tags = client.get_registered_model(name).tags
    return [Change(**json.loads(tags[key])) for key in sorted(tags) if key.startswith(PREFIX)]


def _who() -> str:
    git = subprocess.run(["git", "config", "user.name"], capture_output=True, text=True)
    return git.stdout.strip() or getpass.getuser()
