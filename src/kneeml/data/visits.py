"""Whose visit a case is, by its DICOM header."""

from contextlib import suppress

from pydicom import Dataset

from kneeml.core.identity import Visit
from kneeml.errors import Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.archive import is_gzip, unpack
from kneeml.runtime.imaging.dicom import is_dicom, open_dicom, text, value
from kneeml.runtime.mri.files import is_study, list_study

FILES_TRIED = 20
"""Of a study, whose first files may be an index or a viewer."""


def visit_in(header: Dataset) -> Visit:
    # Not `text`, which changes the letter case: the id must equal the one in a table.
    patient_id = str(value(header, "PatientID") or "").strip()
    others = ("StudyDate", "StudyInstanceUID", "PatientBirthDate", "PatientSex")
    return Visit(patient_id, *(text(header, keyword) for keyword in others))


def visit_of(case: Case) -> Visit:
    """A blank one for pictures, arrays and damaged files."""
    for content in map(case.content, case.files):
        with suppress(Refusal):
            if isinstance(content, bytes) and "image" in case.files:
                content = unpack(content) if is_gzip(content) else content
                return visit_in(open_dicom(content, False)) if is_dicom(content[:132]) else Visit()
            for file in list_study(content)[:FILES_TRIED] if is_study(content) else ():
                with suppress(Refusal), file.open() as stream:
                    if (visit := visit_in(open_dicom(stream.read(), False))).patient_id:
                        return visit
    return Visit()
