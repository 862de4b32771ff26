"""A result in each SOP class that an archive may take, since not all take an Enhanced SR."""

import io

from highdicom import sr
from pydicom import Dataset, dcmread, uid

from kneeml.server.node.results import Subject, uid_for

REPORT_FORMS = (
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.BasicTextSRStorage,
)


def forms_of(result: bytes) -> tuple[uid.UID, ...]:
    """The best first."""
    written = dcmread(io.BytesIO(result), stop_before_pixels=True).SOPClassUID
    return REPORT_FORMS if written in REPORT_FORMS else (written,)


def in_form(result: bytes, form: uid.UID) -> Dataset:
    dataset = dcmread(io.BytesIO(result))
    # Or pydicom would decode the patient's details and encode them anew, in a change of syntax.
    Subject.of(dataset).write_to(dataset)
    if form != dataset.SOPClassUID:
        dataset.SOPClassUID, dataset.SOPInstanceUID = form, uid_for(dataset.SOPInstanceUID, form)
    if form == uid.BasicTextSRStorage:
        _as_text(dataset)
    return dataset


def _as_text(item: Dataset) -> list[Dataset]:
    """A Basic Text SR has no numbers or coordinates, and so follows no template."""
    if item.ValueType not in ("NUM", "SCOORD"):
        item.pop("ContentTemplateSequence", None)
        if "ContentSequence" in item:
            item.ContentSequence = [new for old in item.ContentSequence for new in _as_text(old)]
        return [item]
    name = sr.CodedConcept.from_dataset(item.ConceptNameCodeSequence[0])
    if item.ValueType == "NUM":
        (measured,) = item.MeasuredValueSequence
        words, unit = f"{float(measured.NumericValue):.6f}", measured.MeasurementUnitsCodeSequence
        if unit[0].CodeValue == "mm":
            method = item.ContentSequence[0].ConceptCodeSequence[0].CodeMeaning
            words = f"{float(measured.NumericValue):.2f} mm. {method}"
        return [sr.TextContentItem(name, words, "CONTAINS")]
    x1, y1, _, _, x2, y2, *_ = item.GraphicData
    (image,) = item.ContentSequence
    image.RelationshipType = "CONTAINS"
    box = f"From ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}), in pixels"
    return [sr.TextContentItem(name, box, "CONTAINS"), image]
