"""What a radiograph's DICOM header says of its subject, its view and its geometry."""

import re
from functools import cache

from pydicom import Dataset, uid

from ...core.geometry import SpacingKind
from ..errors import Irrelevant, Notice, Refusal
from .dicom import first_item, number, numbers, text
from .turn import Turn


def whole_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Z])({pattern})(?![A-Z])")


# Scanned films come as RG, or as secondary captures. DR is not standard, but is in use.
RADIOGRAPHS = ("CR", "DX", "DR", "RG", "OT", "SC", "")
OTHER_PARTS = whole_words(
    "HANDS?|WRIST|FINGER|THUMB|ELBOW|(FORE)?ARM|HUMERUS|SHOULDER|CLAVICLE|SCAPULA|CHEST|THORAX|RIBS?"
    "|[CTLS]{0,2}SPINE|SACRUM|SKULL|HEAD|NECK|JAW|ABDOMEN|BREAST|PELVIS|HIPS?|ANKLE|CALCANEUS|FOOT"
    "|FEET|TOES?|BRAIN|ORBITS?|HEART|LIVER|KIDNEY|PROSTATE"
)
_WHOLE_LEG = whole_words(
    r"(LONG|FULL|WHOLE)\W?(LEGS?|LIMBS?)|LEG\W?LENGTH|(HIPS?|PELVIS)\W*(TO)?\W*(ANKLES?|FOOT|FEET)|HKA"
)
_FRONTAL = whole_words("AP|PA|FRONTAL|ANTERO.?POSTERIOR|POSTERO.?ANTERIOR")
_LATERAL = whole_words("[LR]LD?|ML|LM|X?LAT|(MEDIO)?LATERAL|LATERO.?MEDIAL|SAGITTAL")
_OBLIQUE = whole_words("OBL|OBLIQUES?|[LR][LAP]O|MLO|LMO")
_FROM_ABOVE = whole_words(
    "AXIAL|SKYLINE|SUNRISE|SUNSET|TANGENTIAL|TAN|MERCHANTS?|SETTEGAST|HUGHSTON|LAURIN"
    "|CRANIO.?CAUDAL|CAUDO.?CRANIAL|INFERO.?SUPERIOR|SUPERO.?INFERIOR"
)
_OTHER_VIEWS = {"lateral", "angled"}
_LIST = re.compile(r"[/,&+]|\b(AND|WITH|VIEWS|[2-9] ?V(IEW)?)\b")
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_DAYS = {"D": 1, "W": 7, "M": 30.44, "Y": 365.25, "": 365.25}
_ADULT = 18
MAKER = "kneeml"
VIEW_DISPUTED = Notice("view", "the DICOM header contradicts itself on whether the view is frontal")
RAW = Notice("raw", "the image is raw, for processing; export the one for presentation")
MINOR = Notice("minor", "by the DICOM header this is no adult, and KL grades are for adults")


def judge(dataset: Dataset) -> list[Notice]:
    """Refuse what is no frontal knee radiograph, and give the doubts about one that is."""
    if text(dataset, "Modality") not in RADIOGRAPHS:
        raise Irrelevant("not a radiograph, by its DICOM modality")
    if is_kneeml_result(dataset):
        raise Irrelevant("a result that kneeml wrote, by its DICOM header")
    described, part = text(dataset, "SeriesDescription"), body_part(dataset)
    if OTHER_PARTS.search(part) and "KNEE" not in part and not _WHOLE_LEG.search(part):
        raise Irrelevant("not a knee, by its DICOM body part or description")

    stated = {_view(text(dataset, "ViewPosition")), _view(_meaning(dataset, "ViewCodeSequence"))}
    eponym = _view(_meaning(dataset, "ProjectionEponymousNameCodeSequence"))
    hinted = {_view(described), "lateral" if {"A", "P"} & {*_directions(dataset)} else ""}
    is_disputed = bool(hinted & _OTHER_VIEWS)
    # A stated frontal view outweighs a hint, but the beam of an oblique or a skyline is AP too.
    is_angled = "angled" in hinted and not _LIST.search(described)
    if {*stated, eponym} & _OTHER_VIEWS or is_angled or (is_disputed and "frontal" not in stated):
        raise Irrelevant("not a frontal view, by its DICOM view, orientation or description")

    is_raw = text(dataset, "PresentationIntentType").replace("_", " ") == "FOR PROCESSING"
    is_raw |= text(dataset, "SOPClassUID") == uid.DigitalXRayImageStorageForProcessing
    doubts = {VIEW_DISPUTED: is_disputed, RAW: is_raw, MINOR: _is_minor(dataset)}
    return [doubt for doubt, holds in doubts.items() if holds]


def is_kneeml_result(dataset: Dataset) -> bool:
    """Anonymisers often remove one of these tags, and seldom all."""
    tags = ("Manufacturer", "SeriesDescription", "SecondaryCaptureDeviceManufacturer")
    return any(text(dataset, tag).startswith(MAKER.upper()) for tag in tags)


def body_part(dataset: Dataset) -> str:
    """All the words that may name it."""
    region = _meaning(dataset, "AnatomicRegionSequence")
    return f"{text(dataset, 'BodyPartExamined')} {region} {text(dataset, 'SeriesDescription')}"


def _view(words: str) -> str:
    """`frontal`, `lateral` or `angled`, or blank. A list that holds a frontal view is frontal."""
    if not _FRONTAL.search(words):
        if _OBLIQUE.search(words) or _FROM_ABOVE.search(words):
            return "angled"
        return "lateral" if _LATERAL.search(words) else ""
    if _LIST.search(words) or _LATERAL.search(words):
        return "frontal"
    # "AP oblique" is an oblique view, but "PA axial" is a frontal one of a bent knee.
    is_angled = _OBLIQUE.search(words) or _FROM_ABOVE.search(words.replace("AXIAL", ""))
    return "angled" if is_angled else "frontal"


def _meaning(dataset: Dataset, sequence: str) -> str:
    return meaning(first_item(dataset, sequence))


def meaning(item: Dataset) -> str:
    """The standard's words for a code, since a file's own can be in any language."""
    code = text(item, "CodeValue")
    return (code and _standard_meanings().get(code)) or text(item, "CodeMeaning")


@cache
def _standard_meanings() -> dict[str, str]:
    """For views, their eponyms, body parts and sides, by SNOMED's present and former codes."""
    # These tables are large, and most files need none.
    from pydicom.sr import Collection
    from pydicom.sr.coding import snomed_mapping

    meanings = {}
    for group in ("CID4010", "CID4012", "CID4031", "CID244"):
        for code in Collection(group).concepts.values():
            former = snomed_mapping["SCT"].get(code.value, code.value)
            meanings[code.value] = meanings[former] = code.meaning.upper()
    return meanings


def _is_minor(dataset: Dataset) -> bool:
    """An age of zero is what anonymisers leave, so it says nothing."""
    if age := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(dataset, "PatientAge")):
        return 0 < int(age[1]) * _DAYS[age[2]] < _ADULT * _DAYS["Y"]
    born, seen = text(dataset, "PatientBirthDate"), text(dataset, "StudyDate")
    if re.fullmatch(r"\d{8} \d{8}", f"{born} {seen}"):
        return 0 < (int(seen) - int(born)) // 10_000 < _ADULT
    return False


def _directions(dataset: Dataset) -> list[str]:
    """Where in the patient a row runs to, and a column (PS3.3 C.7.6.1.1.1), or nothing.

    A direction's first letter is its main one.
    """
    letters = re.findall(r"\b([LRHFAP])[LRHFAP]{0,2}\b", text(dataset, "PatientOrientation"))
    return letters if len(letters) == 2 else []


def read_turn(dataset: Dataset) -> Turn | None:
    """None unless the header says where the patient's head and right side lie."""
    across, down = _directions(dataset) or ("A", "A")
    transpose = across in "HF"
    if transpose:
        across, down = down, across
    if across in "LR" and down in "HF":
        return Turn(transpose, flip=down == "H", mirror=across == "R")
    return None


def read_spacing(dataset: Dataset) -> tuple[float, float | None, SpacingKind]:
    """A pixel's height over its width, and any stated width in millimetres, with its kind."""
    for keyword in (*_SPACINGS, "PixelAspectRatio"):
        height, width = numbers(dataset, keyword, 2) or (0, 0)
        if height > 0 and width > 0:
            if not height / 4 <= width <= 4 * height:
                raise Refusal(
                    "the DICOM file states an impossible pixel shape; correct its spacing"
                )
            if keyword not in _SPACINGS:
                return height / width, None, ""
            factor, kind = _magnification(dataset, keyword)
            return height / width, width / factor, kind
    return 1.0, None, ""


def _magnification(dataset: Dataset, keyword: str) -> tuple[float, SpacingKind]:
    """By how much a spacing exceeds the one at the knee, since the beam widens on its way.

    `PixelSpacing` is already corrected if it differs from the detector's, or if the header says
    how it was calibrated. Of one that stands alone, nobody can tell (PS3.3 10.7.1.1).
    """
    uncorrected = [numbers(dataset, other, 2) for other in _SPACINGS[1:]]
    factor = number(dataset, "EstimatedRadiographicMagnificationFactor", 1)
    if numbers(dataset, keyword, 2) in uncorrected:
        return (factor, "calibrated") if 1 < factor <= 3 else (1, "detector")
    has_detectors = any(spacing and min(spacing) > 0 for spacing in uncorrected)
    is_calibrated = has_detectors or text(dataset, "PixelSpacingCalibrationType")
    return 1, "calibrated" if is_calibrated else "unknown"
