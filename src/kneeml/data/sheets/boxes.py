"""Drawing a knee's box and its widths on a small picture of its film."""

from PIL import Image, ImageDraw

from kneeml.core.geometry import Geometry
from kneeml.core.joint_space import JointSpace
from kneeml.runtime.xray.geometry import Box

YELLOW, CYAN, ORANGE = "#ffd400", "#00e5ff", "#ff8a3d"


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


def draw_joint_space(picture: Image.Image, space: JointSpace) -> None:
    """`space` has been moved into the picture's pixels."""
    pen, space = ImageDraw.Draw(picture), space.moved(lambda x, y: (round(x - 0.5), round(y - 0.5)))
    for margin in space.margins:
        pen.line(margin, ORANGE)
    for name, line in space.lines.items():
        pen.line(line, CYAN, 1 if name == "tibia" else 2)
