"""What the contact sheet shows of a film, and how a user corrects it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
from PIL import Image

from kneeml.data.conventions.xray import CORRECTIONS
from kneeml.data.corrections import as_line, correction_cells
from kneeml.data.readers.xray.boxes import box_in_row
from kneeml.data.sheets.boxes import draw_box
from kneeml.data.sheets.page import Tile
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.case import SIDE_OF, Case, Prepared
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film

SIZE = 280
COLOURS = {"R": "#ffd23f", "L": "#4fd1ff"}


def guide(settings: Mapping[str, Any]) -> str:
    return (
        "Every film with its knees, those that need a look first. Ready-made crops appear only if "
        "they drew a warning. A box should be square and 1.3 times as wide as the joint, with the "
        "joint line at 59% of its height."
    )


def corrected_options(row: Mapping[Any, str], where: str) -> dict[str, str]:
    side = SIDE_OF.get(row.get("side", "").lower())
    if side is None:
        raise KneemlError(f"{where}: the side must be L or R. Correct it.")
    return {"side": side, "box": box_in_row(row, where)}


def thumbnail(case: Case, prepared: Prepared | None) -> Image.Image | None:
    try:
        film = read_film(case)
        is_crop = prepared and tuple(prepared.fields[edge] for edge in Box._fields) == whole(film)
        if is_crop and prepared and not prepared.warnings:
            return None
        image = Image.fromarray(case.once("thumbnail", lambda: overview(film, SIZE)))
    except Refusal:
        return Image.new("L", (SIZE, SIZE // 2))
    # JPEG keeps the comment, from which boxes are scaled.
    image.info["comment"] = f"{whole(film).width} {whole(film).height}"
    return image


def tiles(cases: pd.DataFrame, thumbnail_of: Callable[[int], Image.Image]) -> Iterator[Tile]:
    ranks = {"read": cases["refusal"] == "", "sure": cases["warnings"] == ""}
    ordered = cases.assign(**ranks).sort_values([*ranks, "name"], kind="stable")
    for _, knees in ordered.groupby("digest", sort=False):
        image = thumbnail_of(knees.index[0]).convert("RGB")
        width, height = map(float, image.info.get("comment", "1 1").split())
        lines, doubts = [], []
        for knee in knees.to_dict("records"):
            side = knee.get("side", "") if knee["refusal"] else knee["found_side"]
            edges = [] if knee["refusal"] else [knee[f"found_{edge}"] for edge in Box._fields]
            lines.append(as_line(correction_cells(knee["name"], side, edges), CORRECTIONS))
            if doubt := knee["refusal"] or knee["warnings"]:
                doubts.append(f"{side} {doubt}".strip())
            if edges:
                draw_box(image, Box(0, 0, width, height), Box(*edges), side, COLOURS[side])
        yield Tile(
            image,
            "\n".join([*lines, f"{width:g} x {height:g} pixels"][: len(lines) + (width > 1)]),
            "\n".join(doubts),
        )
