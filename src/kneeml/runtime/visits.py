"""Whose images a case holds, and when they were made. No `Answer` holds any of this."""

from contextlib import suppress

from pydicom import Dataset

from ..core.identity import Visit
from .case import Case
from .errors import Refusal
from .imaging.archive import is_gzip, unpack
from .imaging.dicom import is_dicom, open_dicom, text, value
from .mri.files import is_study, list_study

FILES_TRIED = 20
"""Of a study, whose first files may be an index or a viewer."""


def visit_in(header: Dataset) -> Visit:
    # Not `text`, which changes the letter case: an id must equal the one in a table.
    patient_id, accession = (
        str(value(header, keyword) or "").strip() for keyword in ("PatientID", "AccessionNumber")
    )
    others = ("StudyDate", "StudyInstanceUID", "PatientBirthDate", "PatientSex")
    date, study_uid, birth_date, sex = (text(header, keyword) for keyword in others)
    return Visit(patient_id, date, study_uid, birth_date, sex, accession)


def acquired(header: Dataset) -> str:
    """The time of day, as text that sorts. Blank if none is stated."""
    keywords = ("AcquisitionTime", "ContentTime", "SeriesTime", "StudyTime")
    return next(filter(None, (text(header, keyword) for keyword in keywords)), "").replace(":", "")


def visit_of(case: Case) -> Visit:
    return visit_in(header_of(case))


def header_of(case: Case) -> Dataset:
    """A film's, or that of a study's first slice. Empty for pictures, arrays and damaged files."""
    for content in map(case.content, case.files):
        with suppress(Refusal):
            if isinstance(content, bytes) and "image" in case.files:
                content = unpack(content) if is_gzip(content) else content
                return open_dicom(content, False) if is_dicom(content[:132]) else Dataset()
            for file in list_study(content)[:FILES_TRIED] if is_study(content) else ():
                with suppress(Refusal), file.open() as stream:
                    header = open_dicom(stream.read(), False)
                    if text(header, "PatientID") or text(header, "AccessionNumber"):
                        return header
    return Dataset()
