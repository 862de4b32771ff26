"""What the two results share: their words, their maker, and the study that they go into."""

import io
import uuid
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from kneeml.core.target import FURTHER_TARGETS
from kneeml.runtime.answer import Answer
from kneeml.runtime.imaging.dicom import text, texts, value
from kneeml.runtime.imaging.header import MAKER
from kneeml.runtime.visits import visit_in

NOTICE, CHECK = "research, not for diagnosis", "A reader must check it"
KNEES = {"L": "Left knee", "R": "Right knee"}
SIDE_SOURCES = {
    "given": "Given with the image",
    "header": "Stated in the DICOM header",
    "position": "Taken from the knee's position in the film",
    "image": "Estimated from the anatomy in the image",
}
# The standard wants these, even if empty, and an archive matches a study by them.
_ALWAYS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_IF_GIVEN = ("StudyInstanceUID", "IssuerOfPatientID", "StudyDescription")
_UTF8 = "ISO_IR 192"
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, MAKER)


def probabilities(answer: Answer, label: str) -> dict[str, float]:
    """By the class that each is of, such as `KL-2`. `tear` alone would not say of what."""
    chances = [(label, name, chance) for name, chance in answer.probabilities.items()]
    for other, finding in answer.also.items():
        name = FURTHER_TARGETS[other].class_of_probability(finding.prediction)
        chances.append((other, name, finding.probability))
    ambiguous = FURTHER_TARGETS.keys() - {"abnormal"}
    return {f"{of} {name}" if of in ambiguous else name: p for of, name, p in chances}


def uid_for(*parts: str) -> uid.UID:
    """The same for the same parts, so that a result which is made twice is one object."""
    return uid.UID(f"2.25.{uuid.uuid5(_NAMESPACE, ' '.join(parts)).int}")


def identity(seed: str, kind: str, number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": uid_for(seed, kind, "series"),
        "sop_instance_uid": uid_for(seed, kind),
        "series_number": number,
        "instance_number": 1,
        "manufacturer": MAKER,
        "software_versions": version("kneeml"),
        "series_description": f"{MAKER} {kind}: {NOTICE}",
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def as_evidence(header: Dataset) -> Dataset:
    """Its UIDs with a blank patient, since highdicom refuses absent or malformed details."""
    evidence, meta, study = Dataset(), header.file_meta, text(header, "StudyInstanceUID")
    for keyword in _ALWAYS:
        setattr(evidence, keyword, None)
    evidence.StudyInstanceUID = _one(header, "StudyInstanceUID") or uid_for(study)
    evidence.SeriesInstanceUID = _one(header, "SeriesInstanceUID") or uid_for(study, "series")
    instance = _one(header, "SOPInstanceUID") or _one(meta, "MediaStorageSOPInstanceUID")
    evidence.SOPInstanceUID = instance or uid_for(study, "SOPInstanceUID")
    # The class that it was sent as, which is always a standard one.
    evidence.SOPClassUID = meta.MediaStorageSOPClassUID
    return evidence


def _one(dataset: Dataset, keyword: str) -> str:
    given = value(dataset, keyword)
    return given if isinstance(given, str) else ""


def patient_in(header: Dataset) -> str:
    """What tells the patients of one study apart: the id, or the name where there is no id."""
    return str(visit_in(header).person or text(header, "PatientName"))


@dataclass(frozen=True)
class Subject:
    """The patient and the study, in the source's own bytes.

    Archives match on these, and many files declare no character set, or a wrong one.
    """

    character_set: tuple[str, ...]
    details: tuple[tuple[str, bytes], ...]
    """By keyword, those that are not empty."""

    @staticmethod
    def of(header: Dataset) -> "Subject":
        """Call it before the header is used: pydicom forgets the bytes of a value that is read."""
        elements = {keyword: header.get_item(keyword) for keyword in (*_ALWAYS, *_IF_GIVEN)}
        details = [
            (keyword, given)
            for keyword, element in elements.items()
            if element is not None and isinstance(element.value, bytes)
            if (given := element.value.rstrip(b"\0 "))
        ]
        return Subject(tuple(texts(header, "SpecificCharacterSet")), tuple(details))

    def patient(self) -> tuple[bytes, ...]:
        return tuple(given for keyword, given in self.details if keyword.startswith("Patient"))

    def write_to(self, dataset: Dataset) -> None:
        if self.character_set:
            dataset.SpecificCharacterSet = list(self.character_set)
        for keyword, given in self.details:
            vr = dictionary_VR(keyword)
            # pydicom takes the other kinds of value as text alone, which it writes as Latin-1.
            as_given = given if vr in CUSTOMIZABLE_CHARSET_VR else given.decode("latin-1")
            dataset.add_new(keyword, vr, as_given)


def into_study(result: Dataset, subject: Subject) -> bytes:
    """The result as a file, with the source's patient and study."""
    if subject.character_set != (_UTF8,):
        # kneeml's own text must be valid in the source's character set, whichever that is.
        for element in result.iterall():
            if element.VR in CUSTOMIZABLE_CHARSET_VR and isinstance(element.value, str):
                element.value = element.value.encode("ascii", "replace").decode()
    subject.write_to(result)
    result.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
