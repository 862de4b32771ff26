"""What the contact sheet shows of a radiograph."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
from PIL import Image

from kneeml.case import Case, Prepared
from kneeml.data.contact_sheet import Tile


def guide(settings: Mapping[str, Any]) -> str:
    return "The crops that drew a warning, as the network sees them."


def thumbnail(case: Case, prepared: Prepared | None) -> Image.Image | None:
    return Image.fromarray(prepared.array) if prepared and prepared.warnings else None


def tiles(cases: pd.DataFrame, thumbnail_of: Callable[[int], Image.Image]) -> Iterator[Tile]:
    for row in cases.index:
        yield Tile(thumbnail_of(row), cases["name"][row], cases["warnings"][row])
