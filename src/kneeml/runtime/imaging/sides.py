"""Which knee a DICOM header names: in a tag or a code, or only in words."""

from pydicom import Dataset

from .dicom import first_item, items, text
from .header import meaning, whole_words

_TAGS = ("ImageLaterality", "Laterality", "FrameLaterality")
_MODIFIERS = {
    "AnatomicRegionSequence": "AnatomicRegionModifierSequence",
    "PrimaryAnatomicStructureSequence": "PrimaryAnatomicStructureModifierSequence",
}
_DESCRIPTIONS = (
    *("SeriesDescription", "BodyPartExamined", "AcquisitionDeviceProcessingDescription"),
    *("ProtocolName", "PerformedProcedureStepDescription", "StudyDescription"),
)
"""From those of the image to those of its whole study."""
# R/O is "rule out", RE-DO is a repeat, and L2 is a level or a number.
_WORDS = {
    "L": whole_words(
        r"(?<!\d)L(?!\d)|LT|LEFT|LI|LINK(S|E[RS]?)|GAUCHE|IZQ(UIERD[AO])?|SINISTR[AO]|ESQUERD[AO]"
    ),
    "R": whole_words(
        r"(?<!\d)R(?!\d|/O)|RT|RIGHT|RE(?!-[A-Z]{2}(?<!AP|PA))|RECHT(S|E[RS]?)|DROITE?|DERECH[AO]"
        "|DESTR[AO]|DIREIT[AO]"
    ),
}
_BOTH = whole_words("BIL(AT(ERALE?)?)?|BOTH|BDS|BEID(E|SEITS)")


def tagged_side(dataset: Dataset) -> str:
    """L, R, B for both, or blank."""
    stated = [text(dataset, tag) for tag in _TAGS]
    sides = [side[0] for side in stated if side in ("L", "R", "B", "LEFT", "RIGHT", "BOTH")]
    for part, modifier in _MODIFIERS.items():
        # Some makers put the modifier beside the part, and not in it.
        for holder in (first_item(dataset, part), dataset):
            sides += [side_in(meaning(code)) for code in items(holder, modifier)]
    return next(filter(None, sides), "")


def described_side(dataset: Dataset) -> str:
    """L, R or blank, by the nearest description that speaks of sides.

    One with both sides and no more, such as `R>L`, may speak of a direction.
    """
    region = meaning(first_item(dataset, "AnatomicRegionSequence"))
    for words in (region, *(text(dataset, keyword) for keyword in _DESCRIPTIONS)):
        if (side := side_in(words)) in ("L", "R"):
            return side
        if _BOTH.search(words):
            break
    return ""


def side_in(words: str) -> str:
    """L, R, B for both, or blank."""
    sides = "".join(side for side, pattern in _WORDS.items() if pattern.search(words))
    return "B" if sides == "LR" or (not sides and _BOTH.search(words)) else sides
