"""A count in a sentence."""

_SINGULAR = {"people": "person", "are": "is", "were": "was", "have": "has"}


def count_of(number: int, plural: str, verb: str = "") -> str:
    """Such as 1 knee, 2 people, or 1 case is. The verb is given in the plural."""
    if number == 1:
        plural = _SINGULAR.get(plural, plural.removesuffix("s"))
        verb = verb and _SINGULAR.get(verb, f"{verb}s")
    return f"{number} {plural} {verb}".rstrip()
