"""timm backbones, with weights from the Hugging Face hub or a folder."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from kneeml.errors import KneemlError

WEIGHTS_FILE = "model.safetensors"
# The mean and deviation of the photographs that backbones are pretrained on, in grey.
PHOTO_MEAN, PHOTO_DEVIATION = 0.449, 0.226


def read_weights(source: str) -> dict[str, Tensor]:
    folder = Path(source).expanduser()
    path = folder / WEIGHTS_FILE if folder.is_dir() else _from_hub(source)
    try:
        return load_file(path)
    except (OSError, SafetensorError):
        raise KneemlError(
            f"{path} is missing or damaged. Put the backbone's weights there, as safetensors."
        ) from None


def create_backbone(name: str, state: dict[str, Tensor] | None, **options: Any) -> nn.Module:
    """A backbone for grey images, with no classifier."""
    if not timm.is_model(name):
        raise KneemlError(f"params.yaml: timm has no backbone {name}. See `timm.list_models()`.")
    options |= {"num_classes": 0, "in_chans": 1}
    if state is None:
        return timm.create_model(name, **options)
    # If timm drops the classifier itself, it stops checking keys and leaves random weights.
    classifier = getattr(timm.get_pretrained_cfg(name), "classifier", None) or ()
    layers = [classifier] if isinstance(classifier, str) else classifier
    kept = {key: tensor for key, tensor in state.items() if key.rpartition(".")[0] not in layers}
    overlay = {"state_dict": kept, "custom_load": False, "num_classes": 0}
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except (KeyError, RuntimeError, ValueError):
        raise KneemlError(
            f"params.yaml: the weights do not fit backbone {name}. "
            "Name the architecture that they were trained with."
        ) from None


def input_scaling(backbone: Any) -> tuple[float, float]:
    """The scale and offset that make a standardised image look like the backbone's own inputs."""
    mean, deviation = (sum(backbone.pretrained_cfg[key]) / 3 for key in ("mean", "std"))
    return PHOTO_DEVIATION / deviation, (PHOTO_MEAN - mean) / deviation


def _from_hub(repository: str) -> Path:
    try:
        # Looking in the cache first keeps later runs off the network, and on the same weights.
        cached = try_to_load_from_cache(repository, WEIGHTS_FILE)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(repository, WEIGHTS_FILE)
        )
    except Exception:  # The hub's client lets its HTTP library's errors through.
        raise KneemlError(
            f"params.yaml: weights {repository} is not a folder, and its {WEIGHTS_FILE} could not "
            "be fetched from huggingface.co. Check the name and any proxy, or download that file "
            "and give its folder."
        ) from None
