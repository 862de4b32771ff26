"""Images in one folder per grade. The OAI crops are such folders, with ids in their names."""

import re
from pathlib import Path

import pandas as pd

from kneeml.data.exclusions import reason_cells
from kneeml.data.readers.source import SPLIT_OF, Source
from kneeml.runtime.errors import Notice
from kneeml.runtime.xray.files import image_files

_WORDS = {"normal": 0, "healthy": 0, "doubtful": 1, "mild": 2, "minimal": 2, "moderate": 3}
_WORDS["severe"] = 4
_GRADE = re.compile(rf"(?:kl|g|grade|class|klgrade)?(\d)?({'|'.join(_WORDS)})?")
_QUALIFIER = re.compile(r"[<>≤≥≦≧⩽⩾＜＞≠≈±+?!~*]|^-\d|\d-$")  # noqa: RUF001
_OAI_NAME = re.compile(r"(\d{7})([LR])", re.IGNORECASE)


def read_folders(root: Path) -> Source | None:
    images = image_files(root)
    names = {name.lower() for path in images for name in path.relative_to(root).parts[:-1]}
    repeats = names & ({"auto_test", "kneekl299"} if "kneekl224" in names else {"auto_test"})
    cases = pd.DataFrame([_case(path, root, repeats) for path in images], dtype=str)
    if cases.empty or (cases["label_grade"] == "").all():
        return None
    oai = (cases["person"] != "").any()
    notes = [f"Skipped {name}, which repeats the knees that were read." for name in sorted(repeats)]
    return Source("OAI crops" if oai else "class folders", cases, notes)


def grade_of(folder: str) -> str:
    """The grade in a name such as `2`, `KL-2`, `2Mild` or `Mild`, or blank.

    A name such as `KL<2` or `KL2?` is no one grade. It stays as it is, for the checks to name.
    """
    match = _GRADE.fullmatch(re.sub(r"[\W_]", "", folder.lower()))
    grade = (match[1] or str(_WORDS.get(match[2], ""))) if match else ""
    return folder if grade and _QUALIFIER.search(folder) else grade


def _case(path: Path, root: Path, repeats: set[str]) -> dict[str, str]:
    folders = [name.lower() for name in path.relative_to(root).parts[:-1]]
    grades = set(filter(None, map(grade_of, folders)))
    splits = [SPLIT_OF[name] for name in folders if name in SPLIT_OF]
    oai = _OAI_NAME.fullmatch(path.stem)
    if repeats.intersection(folders):
        reason = Notice("not_selected", "in a folder that repeats the knees")
    elif len(grades) != 1:
        words = "inside folders of two grades" if grades else "in no grade's folder"
        reason = Notice("no_label", words)
    else:
        reason = Notice("", "")
    return {
        "case": path.relative_to(root).as_posix(),
        "person": oai[1] if oai else "",
        "split": splits[-1] if splits else "",
        **reason_cells(reason),
        "label_grade": grades.pop() if len(grades) == 1 else "",
        "side": oai[2].upper() if oai else "",
        "file_image": path.as_posix(),
    }
