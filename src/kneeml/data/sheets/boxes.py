"""Drawing a knee's box on a small picture of its film."""

from PIL import Image, ImageDraw

from kneeml.core.geometry import Geometry
from kneeml.runtime.xray.geometry import Box

YELLOW = "#ffd400"


def draw_box(
    picture: Image.Image,
    film: Box,
    box: Box,
    label: str = "",
    colour: str = YELLOW,
    seen: Geometry | None = None,
) -> None:
    """`film` is the whole film, in the same pixels. What a network saw stands in for its box."""
    across, down = picture.width / film.width, picture.height / film.height
    box = box.scaled(across, down)
    pen, size = ImageDraw.Draw(picture), max(16, max(picture.size) // 40)
    if seen:
        on_film = [seen.to_film(*shares) for shares in ((0, 0), (1, 0), (1, 1), (0, 1))]
        corners = [(x * across, y * down) for x, y in on_film]
        pen.polygon(corners, outline=colour, width=2)
        left, top = min(corners, key=sum)
    else:
        pen.rectangle(box, outline=colour, width=2)
        left, top = box.x1, box.y1
    pen.text((max(left, 0) + 6, max(top, 0) + 4), label, colour, font_size=size)
