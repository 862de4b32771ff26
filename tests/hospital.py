"""DICOM knees whose ids, names and accession numbers hold a marker, and a search for it."""

import hashlib
import re
import subprocess

from pydicom import uid

from tests.films import as_dicom
from tests.helpers import crop, save

MARKER = "Qz7mark"


def patient_id(person):
    return f"{MARKER}{person:03}"


def knee_file(person, side, visit=0):
    """Its grade, and its bytes."""
    grade = 2 * ((person + (side == "L")) % 2)
    return grade, as_dicom(
        crop(1000 * visit + 2 * person + (side == "L"), grade, side),
        PatientID=patient_id(person),
        PatientName=f"{MARKER}^Anne",
        AccessionNumber=f"A{MARKER}{visit}{person}",
        ImageLaterality=side,
        StudyInstanceUID=uid.generate_uid(entropy_srcs=[f"{person} {visit}"]),
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[f"{person} {visit} {side}"]),
    )


def write_export(folder, people, visit=0):
    """Two files a patient, and a table of grades that names nobody."""
    rows = ["path,label"]
    for person in people:
        for side in "LR":
            grade, data = knee_file(person, side, visit)
            rows.append(f"{save(folder / f'{patient_id(person)}{side}.dcm', data).name},{grade}")
    save(folder / "grades.csv", "\n".join(rows))
    return folder


def leaks(contents, people):
    """The names of those contents that hold the marker, a plain hash of an id, or a picture."""
    ids = [patient_id(person).encode() for person in people]
    hashes = [
        hashlib.new(kind, text).hexdigest()[:12]
        for text in ids
        for kind in ("md5", "sha1", "sha256")
    ]
    signs = [MARKER, MARKER.upper(), MARKER.lower(), *hashes, "data:image/jpeg"]
    pattern = re.compile("|".join(map(re.escape, signs)).encode())
    return sorted(name for name, data in contents.items() if pattern.search(data + name.encode()))


def files_in(*places):
    paths = [path for place in places for path in [place, *place.rglob("*")] if path.is_file()]
    assert paths
    return {str(path): path.read_bytes() for path in paths}


def git_objects(folder, *revisions):
    """All of them, or those of the named commits' files."""

    def git(*words, given=None):
        return subprocess.run(
            ["git", *words], cwd=folder, input=given, capture_output=True, check=True
        ).stdout

    if revisions:
        listed = git("rev-list", "--objects", "--no-walk", *revisions)
        return {"git": git("cat-file", "--batch", given=re.sub(rb" .*", b"", listed))}
    return {"git": git("cat-file", "--batch-all-objects", "--batch")}


def commit_all(folder):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for words in (["add", "--all"], ["commit", "--quiet", "-m", "Everything"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)
