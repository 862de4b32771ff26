"""Drawing a knee's box on a small picture of its film."""

from PIL import Image, ImageDraw

from kneeml.runtime.xray.geometry import Box

YELLOW = "#ffd400"


def draw_box(
    picture: Image.Image, film: Box, box: Box, label: str = "", colour: str = YELLOW
) -> None:
    """`film` is the whole film, in the same pixels as `box`."""
    box = box.scaled(picture.width / film.width, picture.height / film.height)
    pen, size = ImageDraw.Draw(picture), max(16, max(picture.size) // 40)
    pen.rectangle(box, outline=colour, width=2)
    pen.text((max(box.x1, 0) + 6, max(box.y1, 0) + 4), label, colour, font_size=size)
