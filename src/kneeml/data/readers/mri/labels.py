"""The ways in which people write yes and no."""

from kneeml.data.readers.tables import whole_number

_VALUES = dict.fromkeys(("no", "false", "intact", "normal", "negative"), "0")
_VALUES |= dict.fromkeys(("yes", "true", "tear", "torn", "abnormal", "positive"), "1")


def label_value(cell: str) -> str:
    return _VALUES.get(cell.lower()) or whole_number(cell)
