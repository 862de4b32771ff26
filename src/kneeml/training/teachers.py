"""What another model says of a model's training cases, for it to learn."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.models.objective import Groups
from kneeml.prediction.packages import load_predictor, settings_of, stated_id
from kneeml.runtime.calibration import Floats
from kneeml.runtime.progress import progress_bar
from kneeml.runtime.sessions import cores
from kneeml.training.batches import Cases


@dataclass(frozen=True)
class Teacher:
    name: str
    package: Path
    cache: Path
    """A folder that keeps each answer, for other trials, folds and students."""

    def membership(self, label: str, groups: Groups) -> NDArray[np.bool_]:
        """For each of its classes, which of the student's it lies in."""
        classes = (target := settings_of(self.package).target).classes.values()
        within = np.array([[set(labels) <= set(group) for group in groups] for labels in classes])
        covered = (list(map(len, classes)) @ within).tolist()
        if target.name != label or covered != list(map(len, groups)):
            raise KneemlError(
                f"params.yaml: the teacher {self.name} does not tell this model's classes apart. "
                "Name one that has the same classes, or finer ones."
            )
        return within

    def probabilities(self, cases: Cases, label: str, groups: Groups) -> Floats:
        """Of the student's classes, given that the case is in one of them."""
        within, file = self.membership(label, groups), self.cache / f"{stated_id(self.package)}.npz"
        keys = [hashlib.sha256(cases.arrays[row].data).hexdigest()[:16] for row in cases.rows]
        with FileLock(file.with_suffix(".lock")):  # A search's workers all begin by asking.
            answers = dict(zip(*np.load(file).values(), strict=True)) if file.exists() else {}
            if new := {k: row for k, row in zip(keys, cases.rows, strict=True) if k not in answers}:
                answers.update(zip(new, self._ask(cases.arrays, list(new.values())), strict=True))
                with replacing(file) as draft:
                    np.savez(draft, list(answers), list(answers.values()))
        grouped = np.array([answers[key] for key in keys]) @ within
        return np.asarray(grouped / grouped.sum(axis=1, keepdims=True))

    def _ask(self, arrays: Arrays, rows: list[int]) -> Floats:
        predictor, logits = load_predictor(self.package, cores()), []
        with progress_bar(f"Asking {self.name}", len(rows), "knee") as bar:
            for row in rows:
                logits.append(predictor.run(arrays[row])["logits"])
                bar.update()
        return settings_of(self.package).target.calibration.probabilities(np.array(logits))
