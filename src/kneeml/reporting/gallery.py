"""A page that shows each film beside its knees and their grades."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
from PIL import Image

from kneeml.data.sheets.boxes import draw_box
from kneeml.data.sheets.page import Tile
from kneeml.errors import Refusal
from kneeml.reporting.templates import render, write_html
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.settings import Settings
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film

FILM_PIXELS = 280


def card(case: Case, answers: list[Answer]) -> str:
    """One case, as HTML."""
    film = None
    with suppress(Refusal):  # It is an exam, or no image at all.
        film = _film(case, answers) if answers[0].status != "error" else None
    knees = [(answer, _seen(answer)) for answer in answers]
    return render("gallery_card.html", source=case.source, film=film, knees=knees)


def write_gallery(
    path: Path, name: str, settings: Settings, answers: pd.DataFrame, cards: list[str]
) -> None:
    write_html(
        path,
        "gallery.html",
        name=name,
        settings=settings,
        model_id=answers["model_id"].iloc[0],
        counts={label: (answers["prediction"] == label).sum() for label in settings.target.classes},
        refused=(answers["status"] != "ok").sum(),
        cards=cards,
    )


def _film(case: Case, answers: list[Answer]) -> str | None:
    """With each knee's box. None for an image that is just the knee."""
    film = read_film(case)
    boxes = [Box(*answer.box) for answer in answers if answer.box]
    if boxes == [whole(film)]:
        return None
    image = Image.fromarray(overview(film, FILM_PIXELS)).convert("RGB")
    for box in boxes:
        draw_box(image, whole(film), box)
    return Tile(image, "").jpeg()


def _seen(answer: Answer) -> str | None:
    """A knee, with a left one turned back; or the middle slice of an exam's first view."""
    if (array := answer.array) is None:
        return None
    if array.ndim > 2:
        array = array[0, array.shape[1] // 2]
    elif answer.side == "L":
        array = array[:, ::-1]
    return Tile(Image.fromarray(array), "").jpeg()
