"""The pages' templates. Whatever a user wrote stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kneeml.core.counts import count_of

_ENVIRONMENT = Environment(
    loader=PackageLoader("kneeml.reporting", "pages"), autoescape=True, undefined=StrictUndefined
)
_ENVIRONMENT.globals["count_of"] = count_of


def write_html(path: Path, template: str, **context: Any) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(_ENVIRONMENT.get_template(template).generate(**context))
