"""A result in each SOP class that an archive may take, since not all take an Enhanced SR."""

import io

from highdicom import sr
from pydicom import Dataset, dcmread, uid
from pydicom.sr.coding import Code

from kneeml.server.node.subject import Subject, uid_for

FORMS = {
    uid.EnhancedSRStorage: (
        uid.EnhancedSRStorage,
        uid.ComprehensiveSRStorage,
        uid.Comprehensive3DSRStorage,
        uid.BasicTextSRStorage,
    ),
    uid.SecondaryCaptureImageStorage: (uid.SecondaryCaptureImageStorage,),
}
"""By the class that a result is written in, those that it can be sent in, the best first."""


def forms_of(result: bytes) -> tuple[uid.UID, ...]:
    return FORMS[dcmread(io.BytesIO(result), stop_before_pixels=True).SOPClassUID]


def in_form(result: bytes, form: uid.UID) -> Dataset:
    dataset = dcmread(io.BytesIO(result))
    # Or pydicom would decode the patient's details and encode them anew, in a change of syntax.
    Subject.of(dataset).write_to(dataset)
    if form != dataset.SOPClassUID:
        dataset.SOPClassUID, dataset.SOPInstanceUID = form, uid_for(dataset.SOPInstanceUID, form)
    if form == uid.BasicTextSRStorage:
        _to_basic_text(dataset)
    return dataset


def _to_basic_text(item: Dataset) -> None:
    """It has no numbers or coordinates, and so follows no template."""
    item.pop("ContentTemplateSequence", None)
    if "ContentSequence" in item:
        item.ContentSequence = [new for child in item.ContentSequence for new in _as_text(child)]


def _as_text(item: Dataset) -> list[Dataset]:
    if item.ValueType not in ("NUM", "SCOORD"):
        _to_basic_text(item)
        return [item]
    concept = item.ConceptNameCodeSequence[0]
    code = concept.get("CodeValue") or concept.LongCodeValue
    name = Code(code, concept.CodingSchemeDesignator, concept.CodeMeaning)
    if item.ValueType == "NUM":
        number = float(item.MeasuredValueSequence[0].NumericValue)
        return [sr.TextContentItem(name, f"{number:.6f}", "CONTAINS")]
    x1, y1, _, _, x2, y2, *_ = item.GraphicData
    (image,) = item.ContentSequence
    image.RelationshipType = "CONTAINS"
    box = f"From ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}), in pixels"
    return [sr.TextContentItem(name, box, "CONTAINS"), image]
