"""Answers as a picture, since every viewer shows a secondary capture and few show a report."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from kneeml.data.sheets.boxes import YELLOW, draw_box
from kneeml.errors import Refusal
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.dicom import texts
from kneeml.runtime.imaging.header import MAKER
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film
from kneeml.server.node.subject import NOTICE, as_evidence, identity
from kneeml.server.node.wording import CHECK, KNEES, SIDE_SOURCES, probabilities
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Scored

WIDTH, LINE, MARGIN = 800, 24, 12


def write_capture(
    answers: Sequence[Answer],
    pictures: Sequence[Image.Image],
    grader: Grader,
    header: Dataset,
    seed: str,
) -> Dataset:
    capture = hd.sc.SCImage(
        np.asarray(_sheet(answers, pictures, grader)),
        "RGB",
        8,
        "PATIENT",
        as_evidence(header).StudyInstanceUID,
        patient_orientation=("L", "F"),
        **identity(seed, "picture", 9002),
    )
    capture.ImageComments, capture.SecondaryCaptureDeviceManufacturer = f"For {NOTICE}", MAKER
    capture.ImageType, capture.Laterality = ["DERIVED", "SECONDARY"], ""
    capture.BurnedInAnnotation = "YES"  # The film's own text, if it has any, is in the picture.
    if not (pictures and grader.task == "xray" and _states_frontal_orientation(header)):
        capture["PatientOrientation"].clear()  # highdicom wants one, though DICOM allows none.
    return capture


def _states_frontal_orientation(header: Dataset) -> bool:
    """Only then is it known how the film lies once it is turned upright."""
    directions = {direction[:1] for direction in texts(header, "PatientOrientation")}
    return bool(directions & {"L", "R"} and directions & {"H", "F"})


def draw_pictures(scored: Scored, case: Case | None, grader: Grader) -> list[Image.Image]:
    return _film(scored, case) if grader.task == "xray" else _exams(scored.answers)


def _sheet(
    answers: Sequence[Answer], pictures: Sequence[Image.Image], grader: Grader
) -> Image.Image:
    lines = [line for answer in answers for line in caption(answer, grader)]
    made = f"kneeml, model {grader.model_id or 'none'}, {datetime.now():%Y-%m-%d %H:%M}"
    height = (len(lines) + 4) * LINE + sum(picture.height for picture in pictures)
    sheet = Image.new("RGB", (WIDTH, height))
    pen, top = ImageDraw.Draw(sheet), 2 * LINE
    pen.text((MARGIN, MARGIN), NOTICE.upper(), YELLOW, font_size=LINE)
    for picture in pictures:
        sheet.paste(picture, ((WIDTH - picture.width) // 2, top))
        top += picture.height
    for number, (line, colour) in enumerate([*lines, (made, "grey")]):
        pen.text((MARGIN, top + MARGIN + number * LINE), line, colour, font_size=18)
    return sheet


def caption(answer: Answer, grader: Grader) -> list[tuple[str, str]]:
    """Each line, with its colour."""
    call = answer.prediction or f"refused, because {answer.reason}"
    if answer.prediction:
        call = call if grader.task == "xray" else f"{grader.label} {call}"
        call += "" if answer.confident else f". {CHECK}."
    notes = [f"{label}: {finding.prediction}" for label, finding in answer.also.items()]
    if chances := probabilities(answer, grader.label):
        notes.append("Probability of " + ", ".join(f"{of}: {p:.0%}" for of, p in chances.items()))
    if origin := SIDE_SOURCES.get(answer.details.get("side_source", "")):
        notes.append(f"Source of the side: {origin}")
    paragraphs = [(f"{KNEES.get(answer.side or '', 'Result')}: {call}", YELLOW)]
    paragraphs += [(note, "white") for note in (*notes, *answer.warnings)]
    return [(line, colour) for text, colour in paragraphs for line in textwrap.wrap(text, 82)]


def _film(scored: Scored, case: Case | None) -> list[Image.Image]:
    with suppress(Refusal):
        if case and scored.shape:
            film = read_film(case).upright()
            image = Image.fromarray(overview(film, WIDTH)).convert("RGB")
            for answer in filter(lambda answer: answer.box, scored.answers):
                box = Box(*scored.upright(answer.box))
                draw_box(image, whole(film), box, f"{answer.side}: {answer.prediction}")
            return [image]
    return []


def _exams(answers: Sequence[Answer]) -> list[Image.Image]:
    """For each knee, the middle slice of each view, as the network saw it."""
    rows = [
        np.hstack(list(a.array[:, a.array.shape[1] // 2])) for a in answers if a.array is not None
    ]
    return [Image.fromarray(row).resize((WIDTH, WIDTH * len(row) // row.shape[1])) for row in rows]
