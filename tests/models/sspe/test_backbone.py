import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import timm
import torch
from safetensors.torch import save_file

from kneeml.errors import KneemlError
from kneeml.models.pretrained import create_backbone
from kneeml.models.sspe.backbone import create_vit
from kneeml.sspe import sspe_vit

NAME = "vit_tiny_patch16_224"


def in_transformers_layout(vit):
    state = {
        "embeddings.cls_token": vit.cls_token,
        "embeddings.position_embeddings": vit.pos_embed,
        "pooler.dense.bias": torch.zeros(3),
    }
    layers = {"embeddings.patch_embeddings.projection": vit.patch_embed.proj, "layernorm": vit.norm}
    for number, block in enumerate(vit.blocks):
        layer = f"encoder.layer.{number}."
        layers |= {
            layer + "layernorm_before": block.norm1,
            layer + "layernorm_after": block.norm2,
            layer + "attention.output.dense": block.attn.proj,
            layer + "intermediate.dense": block.mlp.fc1,
            layer + "output.dense": block.mlp.fc2,
        }
        for kind, joined in block.attn.qkv.named_parameters():
            for part, tensor in zip(("query", "key", "value"), joined.chunk(3), strict=True):
                state[f"{layer}attention.attention.{part}.{kind}"] = tensor
    for name, layer in layers.items():
        state |= {f"{name}.{kind}": tensor for kind, tensor in layer.named_parameters()}
    return state


@pytest.mark.parametrize("layout", [in_transformers_layout, torch.nn.Module.state_dict])
def test_weights_from_a_folder_give_the_same_features_on_grey(tmp_path, layout):
    colour = timm.create_model(NAME, num_classes=0).eval()
    state = {key: tensor.detach().clone() for key, tensor in layout(colour).items()}
    save_file(state, tmp_path / "model.safetensors")
    grey, image = create_vit(NAME, str(tmp_path), 224).eval(), torch.randn(1, 1, 224, 224)
    torch.testing.assert_close(grey(image), colour(image.repeat(1, 3, 1, 1)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("config.json", {"pretrained_cfg": {"mean": [0.2] * 3, "std": [0.1] * 3}}),
        ("preprocessor_config.json", {"image_mean": [0.2] * 3, "image_std": [0.1] * 3}),
    ],
)
def test_inputs_are_scaled_as_the_weights_say_and_stay_so(tmp_path, name, stated, caplog):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "model.safetensors")
    sspe_vit("test_vit", str(tmp_path), size=160)
    assert "state no mean" in caplog.text
    (tmp_path / name).write_text(json.dumps(stated))
    state, image = sspe_vit("test_vit", str(tmp_path), size=160).state_dict(), torch.randn(5)
    (restored := sspe_vit("test_vit", size=160)).load_state_dict(state)
    torch.testing.assert_close(restored.scaling(image), (0.449 + 0.226 * image - 0.2) / 0.1)
    # As release 1 saved them.
    restored.load_state_dict({key: value for key, value in state.items() if "scaling" not in key})
    torch.testing.assert_close(restored.scaling(image), (0.449 + 0.226 * image - 0.5) / 0.5)


@pytest.mark.parametrize("name", [NAME, "resnet18"])
def test_a_classifier_is_ignored_and_a_missing_layer_is_refused(name):
    state = timm.create_model(name).state_dict()
    assert create_backbone(name, state).num_classes == 0
    del state[list(state)[9]]
    with pytest.raises(KneemlError, match="do not fit"):
        create_backbone(name, state)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("resnet18", 224, "no position"), ("vit_nope", 224, "no backbone"), (NAME, 100, "multiple")],
)
def test_unfit_backbones_are_refused(name, size, message):
    with pytest.raises(KneemlError, match=message):
        create_vit(name, None, size)


@pytest.mark.slow
def test_a_proxy_that_refuses_the_hub_gets_a_remedy(tmp_path):
    class Refuses(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    code = "from kneeml.models.pretrained import read_weights; read_weights('our/vit')"
    with HTTPServer(("127.0.0.1", 0), Refuses) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        settings = {
            "HTTPS_PROXY": address,
            "HF_ENDPOINT": "https://127.0.0.1",
            "HOME": str(tmp_path),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        done = subprocess.run([sys.executable, "-c", code], env=settings, capture_output=True)
        proxy.shutdown()
    assert b"KneemlError: params.yaml: weights our/vit" in done.stderr.splitlines()[-1]
