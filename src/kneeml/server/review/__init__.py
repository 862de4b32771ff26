"""`kneeml review`: readers' decisions on a model's answers, and the page for them in `page/`."""

from pathlib import Path

REVIEW_FOLDER = Path("kneeml-review")
