import io
from pathlib import Path

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from kneeml.params.recipe import put
from kneeml.xray.data.anatomy import draw_crop


def crop(seed=0, grade=0, side="R"):
    return draw_crop(grade, side, 1.0, np.random.default_rng(seed))


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def save(path, content):
    """Write text, bytes or an image, and any folders on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = encode(content) if isinstance(content, np.ndarray) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def set_params(changes, path=Path("params.yaml")):
    """`changes` has dotted keys."""
    yaml = YAML()
    document = yaml.load(path)
    for dotted, value in changes.items():
        put(document, dotted, value)
    yaml.dump(document, path)
