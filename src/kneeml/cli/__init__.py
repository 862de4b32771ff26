"""Arguments in, text out. Each command imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kneeml.errors import KneemlError
from kneeml.workspace import Workspace

if TYPE_CHECKING:
    from kneeml.workspace.params.schema import Selection

HERE = Workspace()
"""Commands work on the current folder."""
OUTPUT = "--output", "-o"

Sheet = Annotated[str | None, Option(help="A workbook's sheet, if several could be it.")]
Encoding = Annotated[
    str | None, Option(help="Of a table that is not UTF-8, such as cp1252 or cp1250.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=HEADER",
        help="A column's role, such as person=MRN, or person= for none. It can be repeated.",
    ),
]
Images = Annotated[
    Path | None, Option(help="The folder of a table's images, if they are not beside it.")
]
OwnIds = Annotated[
    bool, Option("--own-ids", help="Its patients are numbered apart from all other data's.")
]


def selection(columns: list[str] | None, **others: Any) -> "Selection":
    from kneeml.workspace.params.load import check_selection

    chosen: dict[str, str] = {}
    for text in columns or []:
        role, equals, header = (part.strip() for part in text.partition("="))
        if not role or not equals or role.lower() in chosen:
            raise KneemlError(f"--column {text}: give ROLE=HEADER, and each role once.")
        chosen[role.lower()] = header
    return check_selection(columns=chosen, **others)
