"""The pages' templates. Whatever a user wrote stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("kneeml.reporting", "pages"), autoescape=True, undefined=StrictUndefined
)


def render(template: str, **context: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(**context)
