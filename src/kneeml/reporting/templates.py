"""The pages' templates. Whatever a user wrote stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("kneeml.reporting", "pages"), autoescape=True, undefined=StrictUndefined
)


def write_html(path: Path, template: str, **context: Any) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(_ENVIRONMENT.get_template(template).generate(**context))
