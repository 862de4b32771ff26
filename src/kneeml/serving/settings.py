"""What a package knows besides its weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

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
    format: int = 1

    def class_fields(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes] * (len(self.classes) > 2)

    def knows(self) -> str:
        labels = [str(label) for group in self.classes.values() for label in group]
        return f"{self.label} {', '.join(labels[:-1])} or {labels[-1]}"

    def save(self, folder: Path) -> None:
        (folder / SETTINGS_FILE).write_text(json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(folder: Path) -> "Settings":
        return Settings(**json.loads((folder / SETTINGS_FILE).read_text()))
