"""timm backbones, with weights from the Hugging Face hub or a folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from kneeml.errors import LOG, KneemlError

WEIGHTS_FILE = "model.safetensors"
_CONFIGS = {"config.json": "", "preprocessor_config.json": "image_"}
"""With what each puts before `mean` and `std`."""
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/vit-base-patch16-224-in21k": "b4569560a39a0f1af58e3ddaf17facf20ab919b0",
    "timm/tf_efficientnetv2_b0.in1k": "30b1df5883752d711e047538d9b01db797782818",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
"""Those of the presets' weights. Any repository can be pinned as NAME@REVISION."""
# The mean and deviation of the photographs that backbones are pretrained on, in grey.
PHOTO_MEAN, PHOTO_DEVIATION = 0.449, 0.226


def read_weights(source: str) -> dict[str, Tensor]:
    if (path := _find(source, WEIGHTS_FILE)) is None:
        raise KneemlError(
            f"params.yaml: weights {source} is not a folder, and its {WEIGHTS_FILE} could not "
            "be fetched from huggingface.co. Check the name and any proxy, or download that file "
            "and give its folder."
        )
    try:
        return load_file(path)
    except (OSError, SafetensorError):
        raise KneemlError(
            f"{path} is missing or damaged. Put the backbone's weights there, as safetensors."
        ) from None


def read_normalisation(source: str) -> dict[str, Any]:
    """The `mean` and `std` that the weights were trained with, in timm's or transformers' form."""
    for name, prefix in _CONFIGS.items():
        with suppress(OSError, ValueError, KeyError):
            if path := _find(source, name):
                stated = json.loads(path.read_bytes())
                stated = stated.get("pretrained_cfg", stated)
                return {key: stated[prefix + key] for key in ("mean", "std")}
    if source in REVISIONS:
        return {}  # An older kneeml fetched these alone. They have the usual figures.
    LOG.warning(
        "The weights %s state no mean and deviation, so those of timm's default weights for the "
        "backbone are used. If theirs differ, put their config.json or preprocessor_config.json "
        "beside them.",
        source,
    )
    return {}


def create_backbone(
    name: str,
    state: dict[str, Tensor] | None,
    normalisation: dict[str, Any] | None = None,
    **options: Any,
) -> nn.Module:
    """A backbone for grey images, with no classifier."""
    if not timm.is_model(name):
        raise KneemlError(f"params.yaml: timm has no backbone {name}. See `timm.list_models()`.")
    options = {"num_classes": 0, "in_chans": 1} | options
    if state is None:
        return timm.create_model(name, **options)
    # If timm drops the classifier itself, it stops checking keys and leaves random weights.
    classifier = getattr(timm.get_pretrained_cfg(name), "classifier", None) or ()
    layers = [classifier] if isinstance(classifier, str) else classifier
    kept = {key: tensor for key, tensor in state.items() if key.rpartition(".")[0] not in layers}
    overlay = {"state_dict": kept, "custom_load": False, "num_classes": 0} | (normalisation or {})
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except (KeyError, RuntimeError, ValueError):
        raise KneemlError(
            f"params.yaml: the weights do not fit backbone {name}. "
            "Name the architecture that they were trained with."
        ) from None


class InputScaling(nn.Module):
    """Makes a standardised image look like the backbone's own inputs.

    It is saved with the weights where it is not the architecture's usual one.
    """

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        usual = timm.get_pretrained_cfg(backbone.pretrained_cfg["architecture"])
        self.factors, self._usual = _factors(backbone.pretrained_cfg), _factors(vars(usual))

    def forward(self, images: Tensor) -> Tensor:
        return images * self.factors[0] + self.factors[1]

    def _save_to_state_dict(self, state: Any, prefix: str, *_: Any) -> None:
        if self.factors != self._usual:
            state[f"{prefix}factors"] = torch.tensor(self.factors)

    def _load_from_state_dict(self, state: Any, prefix: str, *_: Any) -> None:
        saved = state.get(f"{prefix}factors")
        self.factors = self._usual if saved is None else saved.tolist()


def _factors(config: dict[str, Any]) -> list[float]:
    mean, deviation = (sum(config[key]) / len(config[key]) for key in ("mean", "std"))
    return [PHOTO_DEVIATION / deviation, (PHOTO_MEAN - mean) / deviation]


def _find(source: str, name: str) -> Path | None:
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name
    repository, _, given = source.partition("@")
    revision = given or REVISIONS.get(repository)
    try:
        # Looking in the cache first keeps later runs off the network, and on the same weights.
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if cached is None and name == WEIGHTS_FILE:
            cached = hf_hub_download(repository, name, revision=revision)
            for config in _CONFIGS:
                with suppress(EntryNotFoundError):
                    hf_hub_download(repository, config, revision=revision)
        return Path(cached) if isinstance(cached, str) else None
    except Exception:  # The hub's client lets its HTTP library's errors through.
        return None
