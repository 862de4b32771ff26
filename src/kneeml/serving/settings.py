"""What a package knows besides its weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kneeml.errors import KneemlError

FORMAT = 1
NETWORK_FILE = "network.onnx"
INT8_FILE = "int8.onnx"
SETTINGS_FILE = "settings.json"
ID_FILE = "model_id.txt"


@dataclass(frozen=True)
class Settings:
    task: str
    label: str
    classes: dict[str, list[int]]
    preprocess: dict[str, Any]
    scale: float
    biases: list[float]
    threshold: float | None
    """None for more than two classes, where the likeliest wins."""
    phantom: bool
    test_views: int = 1
    precision: str = "fp32"
    """Or int8, with fp32 for close calls."""
    format: int = FORMAT

    def class_fields(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes] * (len(self.classes) > 2)

    def knows(self) -> str:
        labels = [str(label) for group in self.classes.values() for label in group]
        return f"{self.label} {', '.join(labels[:-1])} or {labels[-1]}"

    def save(self, folder: Path) -> None:
        (folder / SETTINGS_FILE).write_text(json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(folder: Path) -> "Settings":
        path = folder / SETTINGS_FILE
        try:
            values = json.loads(path.read_bytes())
            if values["format"] != FORMAT:
                raise KneemlError(f"{path} is in a newer format than {FORMAT}. Upgrade kneeml.")
            return Settings(**values)
        except (OSError, ValueError, KeyError, TypeError):
            raise KneemlError(f"{path} is missing or damaged. Restore it.") from None
