"""What another model says of a model's training cases, for it to learn."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.models.objective import Groups
from kneeml.prediction.packages import load_predictor, settings_of, stated_id
from kneeml.progress import progress_bar
from kneeml.runtime.calibration import Floats
from kneeml.runtime.sessions import cores
from kneeml.training.batches import Cases


@dataclass(frozen=True)
class Teacher:
    name: str
    package: Path
    cache: Path
    """A folder that keeps its answers, for the search's trials and for a resumed run."""

    def membership(self, groups: Groups) -> NDArray[np.bool_]:
        """For each of its classes, which of the student's it lies in."""
        classes = settings_of(self.package).target.classes.values()
        within = np.array([[set(labels) <= set(group) for group in groups] for labels in classes])
        if (list(map(len, classes)) @ within).tolist() != list(map(len, groups)):
            raise KneemlError(
                f"params.yaml: the teacher {self.name} does not tell this model's classes apart. "
                "Name one that has the same classes, or finer ones."
            )
        return within

    def probabilities(self, cases: Cases, groups: Groups) -> Floats:
        """Of the student's classes, given that the case is in one of them."""
        within, hashed = self.membership(groups), hashlib.sha256()
        for row in cases.rows:
            hashed.update(cases.arrays[row].data)
        kept = self.cache / f"{stated_id(self.package)}-{hashed.hexdigest()[:16]}.npy"
        if not kept.exists():
            with replacing(kept) as draft:
                np.save(draft, self._ask(cases))
        grouped = np.load(kept) @ within
        return np.asarray(grouped / grouped.sum(axis=1, keepdims=True))

    def _ask(self, cases: Cases) -> Floats:
        predictor, logits = load_predictor(self.package, cores()), []
        with progress_bar(f"Asking {self.name}", len(cases), "knee") as bar:
            for row in cases.rows:
                logits.append(predictor.run(cases.arrays[row])["logits"])
                bar.update()
        return settings_of(self.package).target.calibration.probabilities(np.array(logits))
