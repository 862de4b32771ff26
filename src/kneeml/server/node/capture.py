"""Answers as a picture, since every viewer shows a secondary capture and few show a report."""

import textwrap
from collections.abc import Sequence
from datetime import datetime

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from kneeml.data.sheets.boxes import YELLOW, draw_box, draw_joint_space
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.dicom import texts
from kneeml.runtime.imaging.header import MAKER
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box, turned_geometry
from kneeml.runtime.xray.prepare import read_film
from kneeml.server.node import results
from kneeml.server.node.results import CHECK, KNEES, NOTICE, SIDE_SOURCES
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Scored

WIDTH, LINE, MARGIN = 800, 24, 12
Pictures = list[Image.Image]


def write_capture(
    answers: Sequence[Answer], pictures: Pictures, grader: Grader, header: Dataset, seed: str
) -> Dataset:
    capture = hd.sc.SCImage(
        np.asarray(_sheet(answers, pictures, grader)),
        "RGB",
        8,
        "PATIENT",
        results.as_evidence(header).StudyInstanceUID,
        patient_orientation=("L", "F"),
        **results.identity(seed, "picture", 9002),
    )
    capture.ImageComments, capture.SecondaryCaptureDeviceManufacturer = f"For {NOTICE}", MAKER
    capture.ImageType, capture.Laterality = ["DERIVED", "SECONDARY"], ""
    capture.BurnedInAnnotation = "YES"  # The film's own text, if it has any, is in the picture.
    # Only the header can say how a film lies once it is turned upright.
    directions = {direction[:1] for direction in texts(header, "PatientOrientation")}
    is_frontal = directions & {"L", "R"} and directions & {"H", "F"}
    if not (pictures and grader.task == "xray" and is_frontal):
        capture["PatientOrientation"].clear()  # highdicom wants one, though DICOM allows none.
    return capture


def draw_pictures(scored: Scored, case: Case | None) -> Pictures:
    """A film with its crops outlined, or for each knee of an exam the middle slice of each view."""
    if case and scored.shape:
        film = read_film(case).upright()
        image = Image.fromarray(overview(film, WIDTH)).convert("RGB")
        across, down = image.width / whole(film).width, image.height / whole(film).height
        for answer in filter(lambda answer: answer.box, scored.answers):
            box = Box(*scored.upright(answer.box))
            if seen := answer.geometry:  # An older package gives none.
                seen = turned_geometry(seen, scored.turn, scored.shape)
            draw_box(image, whole(film), box, f"{answer.side}: {answer.prediction}", seen=seen)
            if answer.joint_space:
                space = answer.joint_space.moved(scored.upright_point)
                draw_joint_space(image, space.moved(lambda x, y: (x * across, y * down)))
        return [image]
    exams = [a.array for a in scored.answers if a.array is not None and a.array.ndim == 4]
    rows = [np.hstack(list(exam[:, exam.shape[1] // 2])) for exam in exams]
    return [Image.fromarray(row).resize((WIDTH, WIDTH * len(row) // row.shape[1])) for row in rows]


def _sheet(answers: Sequence[Answer], pictures: Pictures, grader: Grader) -> Image.Image:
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
        call = call if grader.task == "xray" else f"{grader.target.name} {call}"
        call += "" if answer.confident else f". {CHECK}."
    notes = [f"{label}: {finding.prediction}" for label, finding in answer.also.items()]
    if chances := results.probabilities(answer, grader.target.name):
        notes.append("Probability of " + ", ".join(f"{of}: {p:.0%}" for of, p in chances.items()))
    notes += answer.joint_space.sentences() if answer.joint_space else []
    if origin := SIDE_SOURCES.get(answer.details.get("side_source", "")):
        notes.append(f"Source of the side: {origin}")
    paragraphs = [(f"{KNEES.get(answer.side or '', 'Result')}: {call}", YELLOW)]
    paragraphs += [(note, "white") for note in (*notes, *answer.warnings)]
    return [(line, colour) for text, colour in paragraphs for line in textwrap.wrap(text, 82)]
