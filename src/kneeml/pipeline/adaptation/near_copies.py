"""Finding images of one knee that were saved twice, in another framing, size or contrast."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import connected_components

from kneeml.data.manifest import NAMELESS

SIZE, SHIFT = 112, 3
ROWS, COLUMNS = (33, 89), (14, 98)
"""The part around the joint, which every framing keeps."""
LIKENESSES = (0.25, 0.35, 0.5, 0.75, 0.99)
"""Among 45,000 pairs of different OAI knees, about ten reach the first, and none the second."""
LARGEST_GROUP = 0.1
COPIES = f"{NAMELESS}copies-"
"""With a number, it is the code of a group. It is nobody's id."""


def with_copies_joined(people: "pd.Series[str]", crops: Iterable[NDArray[np.uint8]]) -> list[str]:
    """A key for each crop: its person's, or a code for all the people whom near-copies join.

    Joining two strangers costs little, so the bar is low. It rises if one group grows too large.
    """
    likeness, person = _likeness(crops), pd.factorize(people)[0]
    largest = max(LARGEST_GROUP * len(people), np.bincount(person).max())
    for bar in LIKENESSES:
        _, group = connected_components((likeness >= bar) | (person == person[:, None]))
        if np.bincount(group).max() <= largest:
            break
    is_joined = people.groupby(group).transform("nunique") > 1
    numbers = pd.factorize(group[is_joined])[0] + 1
    keys = people.to_numpy(object, copy=True)
    keys[is_joined] = [f"{COPIES}{number}" for number in numbers]
    return list(keys)


def _likeness(crops: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
    """The correlation of fine bone texture, at the shift that suits each pair best."""
    textures = np.stack([_texture(crop) for crop in crops])

    def window(down: int, across: int) -> NDArray[np.float32]:
        part = textures[
            :, ROWS[0] + down : ROWS[1] + down, COLUMNS[0] + across : COLUMNS[1] + across
        ]
        flat = part.reshape(len(part), -1)
        flat = flat - flat.mean(axis=0)
        return np.asarray(flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-6))

    still, best = window(0, 0), np.zeros((len(textures), len(textures)), np.float32)
    for shift in product(range(-SHIFT, SHIFT + 1), repeat=2):
        np.maximum(best, still @ window(*shift).T, out=best)
    return best


def _texture(crop: NDArray[np.uint8]) -> NDArray[np.float32]:
    small = Image.fromarray(crop).resize((SIZE, SIZE), Image.Resampling.BOX)
    grey = np.asarray(small, np.float32)
    fine = gaussian_filter(grey, 0.5) - gaussian_filter(grey, 1)
    # Edges, which all knees share, must not outweigh the texture.
    return np.asarray(fine / np.sqrt(gaussian_filter(fine**2, 4) + 0.25))
