"""Parameters that both tasks have."""

import re
from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

# Names reach shell commands, paths and MLflow queries, so they are kept plain.
NAME_PATTERN = r"^[a-z][a-z0-9_-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]

# 1,000 could be a thousand.
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d*,\d{3}$)\d+,\d+([eE][-+]?\d+)?")
_TRUTHS = {"yes": True, "on": True, "no": False, "off": False}

Int8 = Annotated[bool, Field(description="serve int8 if it keeps the validation answers")]
TestViews = Annotated[
    Literal[1, 3, 5, 7, 9],
    Field(description="1, 3, 5, 7 or 9 shifted copies that an answer averages"),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any, info: ValidationInfo) -> Any:
        """`2.0` for 2, `0,3` for 0.3, `Yes` for true, and a choice in any letter case."""
        kind = cls.model_fields[info.field_name or ""].annotation
        kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
        if isinstance(value, float) and value.is_integer() and int in kinds and float not in kinds:
            return int(value)
        if not isinstance(value, str):
            return value
        if float in kinds and _DECIMAL_COMMA.fullmatch(value):
            return float(value.replace(",", "."))
        # DVC puts a task's name into paths as it is written.
        if get_origin(kind) is Literal and info.field_name != "task":
            return value.lower()
        return _TRUTHS.get(value.lower(), value) if kind is bool else value


class Augment(Section):
    rotation: float = Field(8.0, ge=0, le=45, description="degrees")
    shift: float = Field(0.04, ge=0, le=0.25, description="share of the image")
    zoom: float = Field(0.08, ge=0, le=0.5, description="share of the image")
    intensity: float = Field(0.25, ge=0, le=1, description="brightness, contrast and gamma")


class Train(Section):
    epochs: int = Field(10, ge=1, description="the best one on validation data is kept")
    epoch_share: float = Field(1.0, gt=0, le=100, description="of the cases that an epoch draws")
    batch_size: int = Field(16, ge=1, description="cases in one forward pass")
    accumulate: int = Field(1, ge=1, description="forward passes in one optimiser step")
    optimizer: Literal["adamw", "adam"] = Field("adamw", description="adamw or adam")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="at its peak")
    layer_decay: float = Field(1.0, gt=0, le=1, description="rate factor per layer, downwards")
    head_boost: float = Field(1.0, gt=0, description="rate factor of the classifier")
    weight_decay: float = Field(0.05, ge=0, description="not applied to biases and norms")
    schedule: Literal["cosine", "constant"] = Field("cosine", description="cosine or constant")
    warmup: float = Field(0.05, ge=0, lt=1, description="share of the steps")
    ema_decay: float = Field(
        0.0, ge=0, lt=1, description="of a moving average of the weights, which is kept; 0 for none"
    )
    clip: float = Field(1.0, ge=0, description="largest gradient norm; 0 for no clipping")
    oversample: bool = Field(True, description="bootstrap smaller classes up to the largest")
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = Field(
        "auto", description="auto, 32-true, bf16-mixed or 16-mixed"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="one seed gives one result on a CPU")


class Scale(Section):
    devices: int = Field(1, ge=1, description="GPUs, or CPU processes, on each node")
    nodes: int = Field(1, ge=1, description="machines, which all see the workspace")
    compile: bool = Field(False, description="use torch.compile; `kneeml doctor --train` times it")
