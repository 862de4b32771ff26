"""Contact sheets: HTML pages of captioned thumbnails that need no other file."""

import base64
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

PER_PAGE = 300


@dataclass(frozen=True)
class Tile:
    image: Image.Image
    caption: str
    doubt: str = ""

    def jpeg(self) -> str:
        file = io.BytesIO()
        self.image.save(file, "JPEG", quality=80)
        return base64.b64encode(file.getvalue()).decode()


def write_sheet(folder: Path, title: str, guide: str, tiles: Iterator[Tile]) -> Path:
    """Write the pages, with one of them in memory at a time, and give the first."""
    folder.mkdir(parents=True, exist_ok=True)
    from jinja2 import Environment, PackageLoader  # It is slow to load, and predicting needs none.

    environment = Environment(loader=PackageLoader("kneeml.data.sheets", "."), autoescape=True)
    template, shown = environment.get_template("page.html"), _next_page(tiles)
    for page in itertools.count(1):
        following = _next_page(tiles)
        html = template.render(title=title, guide=guide, tiles=shown, page=page, more=following)
        (folder / f"{page}.html").write_text(html, encoding="utf-8", errors="backslashreplace")
        if not (shown := following):
            break
    return folder / "1.html"


def _next_page(tiles: Iterator[Tile]) -> list[Tile]:
    return list(itertools.islice(tiles, PER_PAGE))
