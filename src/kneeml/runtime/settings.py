"""What a bundle knows besides its weights."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from .calibration import Calibration
from .confidence import ACCURACY, Confidence
from .errors import KneemlError

FORMAT = 3
NETWORK_FILE, SETTINGS_FILE = "network.onnx", "settings.json"
TaskName = Literal["xray", "mri"]
MRI_CLASSES = {
    "acl": ("intact", "tear"),
    "meniscus": ("intact", "tear"),
    "abnormal": ("normal", "abnormal"),
}
"""By label."""


@dataclass(frozen=True)
class Settings:
    task: TaskName
    label: str
    classes: dict[str, list[int]]
    preprocess: dict[str, Any]
    calibration: Calibration
    phantom: bool
    test_views: int = 1
    precision: str = "fp32"
    """Or int8, with fp32 for close calls."""
    networks: list[str] = field(default_factory=lambda: [NETWORK_FILE])
    """ONNX files, whose logits are averaged."""
    also: dict[str, Calibration] = field(default_factory=dict)
    """By label, the further findings that it answers for."""
    code: str = ""
    """In a package, the hash of the code that it carries. The starter carries none."""
    format: int = FORMAT
    confidence: Confidence | None = None
    """None where no answer is `confident`. It holds for these networks and calibration alone."""

    def gives_grades(self) -> bool:
        """Whether its classes are the five KL grades."""
        return self.label == "grade" and list(self.classes.values()) == [[n] for n in range(5)]

    def knows(self) -> str:
        labels = [str(label) for group in self.classes.values() for label in group]
        return f"{self.label} {', '.join(labels[:-1])} or {labels[-1]}"

    def confidence_note(self) -> str:
        """One line: what `confident` means for this model, or how to earn it."""
        if self.phantom:
            return "No answer is confident, since this model was trained on phantoms."
        if not (shown := self.confidence):
            return (
                f"No answer is confident until `kneeml adapt` has shown {ACCURACY:.0%} accuracy "
                "on your own knees, graded blind."
            )
        return (
            f"Confident means that the called class has a probability of {shown.threshold:.0%} or "
            f"more, in an image like those on which such calls were shown to be at least "
            f"{ACCURACY:.0%} right ({shown.right} of {shown.calls} were)."
        )

    def save(self, folder: Path) -> None:
        values = asdict(self)
        values |= values.pop("calibration")
        (folder / SETTINGS_FILE).write_text(json.dumps(values, indent=2))

    @staticmethod
    def load(folder: Path) -> "Settings":
        path = folder / SETTINGS_FILE
        try:
            values = json.loads(path.read_bytes())
            if values["format"] > FORMAT:
                raise KneemlError(f"{path} is in a newer format than {FORMAT}. Upgrade kneeml.")
            keys = [key.name for key in fields(Calibration) if key.name in values]
            calibration = Calibration(**{key: values.pop(key) for key in keys})
            also = {label: Calibration(**one) for label, one in values.pop("also", {}).items()}
            if values.get("confidence"):
                values["confidence"] = Confidence.parse(values["confidence"])
            return Settings(calibration=calibration, also=also, **values)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise KneemlError(f"{path} is missing or damaged. Restore it.") from None


def int8_file(network: str) -> str:
    return network.replace("network", "int8", 1)
