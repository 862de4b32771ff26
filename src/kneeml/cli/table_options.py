"""The options that say how a table is read, which the commands that take one share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from kneeml.errors import KneemlError

if TYPE_CHECKING:
    from kneeml.workspace.params.schema import Selection

Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet, if several could be it.")]
Encoding = Annotated[
    str | None, typer.Option(help="Of a table that is not UTF-8, such as cp1252 or cp1250.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=HEADER",
        help="A column's role, such as person=MRN, or person= for none. It can be repeated.",
    ),
]
OwnIds = Annotated[
    bool, typer.Option("--own-ids", help="Its patients are numbered apart from all other data's.")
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
