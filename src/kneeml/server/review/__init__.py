"""A reader's decisions on a model's answers. `web/` is the page over this."""

from pathlib import Path

REVIEW_FOLDER = Path("kneeml-review")
