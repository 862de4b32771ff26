"""A page that shows each film beside its knees and their grades, and each knee's visits."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from kneeml.data.sheets.boxes import draw_box, draw_joint_space
from kneeml.data.sheets.page import Tile
from kneeml.errors import Refusal
from kneeml.prediction.batches import Batch
from kneeml.reporting.templates import write_html
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.table import Row
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film

FILM_PIXELS = 280
PER_PAGE = 500
"""Films, or knees with their visits. That is about 18 MB."""
FEWEST_COMMON = 5
Card = dict[str, Any]


def card(case: Case, answers: list[Answer]) -> Card:
    """What the page shows of a case, besides its rows."""
    film = None
    with suppress(Refusal):  # It is an exam, or no image at all.
        film = _film(case, answers) if answers[0].status != "error" else None
    knees = [
        {"picture": _seen(a), "bars": a.probabilities, "cautions": a.warnings} for a in answers
    ]
    return {"film": film, "knees": knees}


def write_gallery(
    path: Path,
    name: str,
    predictor: Predictor,
    batch: Batch,
    outcome: dict[str, list[Any]],
    shown: str,
) -> None:
    """Further pages lie beside it, as NAME.2.html and so on. Only one is in memory.

    `shown` is the model's track record.
    """
    classes = predictor.settings.target.classes
    knees = (knee for record in batch.records() for knee in record["card"]["knees"])
    warned = Counter(warning for knee in knees for warning in knee["cautions"])
    scored = outcome["status"].count("ok")
    write_page = partial(
        write_html,
        template="gallery.html",
        name=name,
        settings=predictor.settings,
        model_id=predictor.model_id,
        counts={label: outcome["prediction"].count(label) for label in classes},
        refused=len(outcome["status"]) - scored,
        track_record=shown,
        # On every card, such a warning would hide the rare ones.
        common={text: n for text, n in warned.items() if n > max(scored / 2, FEWEST_COMMON)},
        scored=scored,
        magnified={"detector": " at the detector", "unknown": " (may be magnified)"},
        noise=batch.table.noise,
    )
    articles: Iterator[list[Row] | Card] = chain(_followed(batch), _cards(batch))

    def file_of(number: int) -> Path:
        return path.with_stem(f"{path.stem}.{number}") if number > 1 else path

    listed = list(islice(articles, 1))
    for number in count(1):
        listed += islice(articles, PER_PAGE - 1)
        following = list(islice(articles, 1))
        write_page(
            file_of(number),
            followed=[one for one in listed if isinstance(one, list)],
            cards=[one for one in listed if isinstance(one, dict)],
            number=number,
            before=file_of(number - 1).name if number > 1 else "",
            after=file_of(number + 1).name if following else "",
        )
        if not (listed := following):
            break


def _cards(batch: Batch) -> Iterator[Card]:
    """Each knee has its finished row too."""
    rows = batch.rows()
    for record in batch.records():
        yield record["card"] | {"knees": [next(rows) | knee for knee in record["card"]["knees"]]}


def _followed(batch: Batch) -> Iterator[list[Row]]:
    """Each knee that has several visits, in their order."""
    visits = defaultdict(list)
    for number, drawn in enumerate(_cards(batch)):
        for place, row in enumerate(drawn["knees"]):
            if row.get("first_visit_date"):
                changes = {name: row[name] for name in batch.table.added if row[name] is not None}
                visits[row["person"], row["side"]].append((number, place, changes))
    # The right knee comes first, as on a film.
    for knee in sorted(visits, key=lambda knee: (knee[0], knee[1] != "R")):
        if len(visits[knee]) > 1:
            rows = []
            for number, place, changes in visits[knee]:
                record = batch.record(number)
                rows.append(record["rows"][place] | record["card"]["knees"][place] | changes)
            yield sorted(rows, key=lambda row: row["visit_date"])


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
    if answer.array is None:
        return None
    if (array := answer.array).ndim > 2:
        array = array[0, array.shape[1] // 2]
    picture = Image.fromarray(array)
    if answer.joint_space and (seen := answer.geometry):
        picture, size = picture.convert("RGB"), picture.width
        space = answer.joint_space.moved(seen.to_crop).moved(lambda x, y: (x * size, y * size))
        draw_joint_space(picture, space)
    if answer.array.ndim == 2 and answer.side == "L":
        picture = ImageOps.mirror(picture)
    return Tile(picture, "").jpeg()
