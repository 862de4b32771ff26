"""A person, a knee and a visit, which are the same in every reader, page and figure."""

import re
from dataclasses import dataclass

MOST_STUDIES = 20
"""An id in more than this is an anonymiser's constant. The OAI imaged a knee seven times."""
_PLACEHOLDER = re.compile(
    r"[\W_0]*|x+|#?n/?a|nan|null|none|unknown|removed|redacted|hidden|no[\W_]?(id|name)|id|patient"
    r"|(anon|anony[a-z]+|de[\W_]?identified)([\W_]?(id|patient))?[\W_0]*",
    re.IGNORECASE,
)


def is_placeholder(person_id: str) -> bool:
    """Whether an id is blank, or a word that anonymisers and typists leave in place of one."""
    return bool(_PLACEHOLDER.fullmatch(person_id))


@dataclass(frozen=True)
class Person:
    id: str
    """As a table or a DICOM header writes it. It is text, so 007 is not 7."""
    scope: str = ""
    """The data set that numbers its patients apart from all others, or blank."""

    def __str__(self) -> str:
        return f"{self.scope}/{self.id}" if self.scope else self.id


@dataclass(frozen=True)
class Knee:
    """It stays the same knee from one visit to the next."""

    person: Person
    side: str

    def __str__(self) -> str:
        return f"{self.person}/{self.side}"


@dataclass(frozen=True)
class Visit:
    """One imaging study, as its DICOM header states it. What is not stated is blank."""

    patient_id: str = ""
    date: str = ""
    study_uid: str = ""
    birth_date: str = ""
    sex: str = ""
    accession: str = ""

    @property
    def person(self) -> Person | None:
        return None if is_placeholder(self.patient_id) else Person(self.patient_id)
