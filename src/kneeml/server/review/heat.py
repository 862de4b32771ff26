"""Heat maps for the page. They need torch, which is loaded when the first one is asked for."""

from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import FULL_INSTALL, KneemlError
from kneeml.runtime.answer import Answer
from kneeml.server.review.graders import Grader

if TYPE_CHECKING:
    from kneeml.reporting.explainer import Explainer

CAN_EXPLAIN = find_spec("torch") is not None


class Heat:
    def __init__(self) -> None:
        self._explainers: dict[str, Explainer] = {}
        self._lock = Lock()  # A network's hooks serve one caller at a time.

    def of(self, grader: Grader, answer: Answer) -> NDArray[np.float32]:
        if not grader.package or not answer.prediction:
            raise KneemlError("The model gave no answer here, so there is no heat map.")
        if not CAN_EXPLAIN:
            raise KneemlError(f"Heat maps need torch. {FULL_INSTALL}")
        with self._lock:
            if grader.model_id not in self._explainers:
                from kneeml.reporting.explainer import Explainer

                self._explainers[grader.model_id] = Explainer(grader.name, grader.package)
            return self._explainers[grader.model_id].attribute(answer)[0]
