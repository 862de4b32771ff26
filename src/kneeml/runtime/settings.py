"""What a bundle knows besides its weights."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from ..core.target import MRI_TARGETS, Target
from .calibration import Calibration
from .confidence import ACCURACY, Confidence
from .errors import KneemlError

FORMAT = 3
NETWORK_FILE, SETTINGS_FILE = "network.onnx", "settings.json"
TaskName = Literal["xray", "mri"]


@dataclass(frozen=True, kw_only=True)
class CalibratedTarget(Target):
    calibration: Calibration

    @staticmethod
    def of(target: Target, calibration: Calibration) -> "CalibratedTarget":
        return CalibratedTarget(target.name, target.classes, calibration=calibration)

    @staticmethod
    def parse(values: dict[str, Any]) -> "CalibratedTarget":
        calibration = Calibration(**values["calibration"])
        return CalibratedTarget(values["name"], values["classes"], calibration=calibration)


@dataclass(frozen=True)
class Settings:
    task: TaskName
    targets: list[CalibratedTarget]
    preprocess: dict[str, Any]
    phantom: bool
    test_views: int = 1
    precision: str = "fp32"
    """Or int8, with fp32 for close calls."""
    networks: list[str] = field(default_factory=lambda: [NETWORK_FILE])
    """ONNX files, whose logits are averaged."""
    code: str = ""
    """In a package, the hash of the code that it carries. The starter carries none."""
    format: int = FORMAT
    confidence: Confidence | None = None
    """None where no answer is `confident`. It holds for these networks and calibration alone."""

    @property
    def target(self) -> CalibratedTarget:
        """The main one, which an answer's `prediction` and `confident` are about."""
        return self.targets[0]

    def logits_name(self, target: Target) -> str:
        """The networks' output for a target."""
        return "logits" if target.name == self.target.name else f"logits_{target.name}"

    def recalibrated(self, calibration: Calibration) -> "Settings":
        """With another calibration of its main target, under which no call is yet confident."""
        targets = [replace(self.target, calibration=calibration), *self.targets[1:]]
        return replace(self, targets=targets, confidence=None)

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
        (folder / SETTINGS_FILE).write_text(json.dumps(asdict(self), indent=2), "utf-8")

    @staticmethod
    def load(folder: Path) -> "Settings":
        path = folder / SETTINGS_FILE
        try:
            values = json.loads(path.read_bytes())
            if values["format"] > FORMAT:
                raise KneemlError(f"{path} is in a newer format than {FORMAT}. Upgrade kneeml.")
            if "targets" in values:
                values["targets"] = [CalibratedTarget.parse(one) for one in values["targets"]]
            else:
                values["targets"] = _pop_format_2_targets(values)
            if values.get("confidence"):
                values["confidence"] = Confidence.parse(values["confidence"])
            return Settings(**values)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise KneemlError(f"{path} is missing or damaged. Restore it.") from None


def _pop_format_2_targets(values: dict[str, Any]) -> list[CalibratedTarget]:
    """Formats 1 and 2 state one label, with its calibration's keys beside all the others."""
    keys = [key.name for key in fields(Calibration) if key.name in values]
    calibration = Calibration(**{key: values.pop(key) for key in keys})
    main = CalibratedTarget(values.pop("label"), values.pop("classes"), calibration=calibration)
    also = values.pop("also", {})
    return [main, *(CalibratedTarget.of(MRI_TARGETS[k], Calibration(**also[k])) for k in also)]


def int8_file(network: str) -> str:
    return network.replace("network", "int8", 1)
