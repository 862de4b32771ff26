"""Releases 1 and 2 listed a model's people as plain hashes of their ids. So does the starter,
whose ids are those of a public data set.
"""

from typing import Any

PLAIN = "plain"
"""In place of a key's id."""


def upgrade_trained_on(stored: dict[str, Any]) -> dict[str, Any]:
    if "format" in stored:
        return stored
    people = stored["people"]
    return {
        "key": PLAIN,
        "people": people if isinstance(people, dict) else {"": people},
        "images": stored["images"],
        "validation_people": stored.get("validation_people", []),
        "validation_images": stored.get("earlier_validation_images", []),
        "own_ids": [],
        "is_whole": True,
    }
