"""The pages' templates. Whatever a user wrote stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("kneeml.reporting", "pages"), autoescape=True, undefined=StrictUndefined
)


def render(template: str, **context: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(**context)


def write_html(path: Path, template: str, **context: Any) -> None:
    path.write_text(render(template, **context), encoding="utf-8", errors="backslashreplace")
