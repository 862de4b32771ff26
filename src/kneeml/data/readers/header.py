"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence

Aliases = Mapping[str, Sequence[str]]
DISPLACED = "unused_"
"""Goes before the name of a column such as `label`, when its role was given to another."""


def plain(header: str) -> str:
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def by_letter(position: int) -> str:
    """`column A` for 0. It names a column whose header is blank, or is also another's."""
    from openpyxl.utils import get_column_letter  # It is slow to load, and seldom needed.

    return f"column {get_column_letter(position + 1)}"


def name_columns(row: list[str], aliases: Aliases, chosen: Mapping[str, str]) -> list[str]:
    """Each column's role, or else its header in lower case with underscores.

    A choice of the user's comes first, then the role's own name, then an alias.
    """
    headers = list(map(plain, row))
    names = [DISPLACED + header if header in chosen else header for header in headers]
    for role, header in chosen.items():
        for position in _positions(header, headers):
            names[position] = role
    for role, others in aliases.items():
        if role not in names and role not in chosen:
            names = [role if name in others and name not in chosen else name for name in names]
    return names


def which_column(role: str, headers: Sequence[str]) -> str:
    first = headers[0]
    return (
        f"{len(headers)} columns could be `{role}`: {' and '.join(headers)}. Choose one, as in "
        f'--column "{role}={first}". If the data is already in params.yaml, put '
        f'`select: {{columns: {{{role}: "{first}"}}}}` in its entry.'
    )


def _positions(header: str, headers: list[str]) -> list[int]:
    wanted = plain(header)
    named = [i for i, other in enumerate(headers) if wanted and other == wanted]
    if named or not wanted.startswith("column_"):
        return named
    return [i for i in range(len(headers)) if plain(by_letter(i)) == wanted]
