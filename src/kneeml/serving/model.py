"""The predictor as an MLflow model."""

from pathlib import Path
from threading import Semaphore
from types import ModuleType

import pandas as pd
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from kneeml.imaging.runtime import cores
from kneeml.serving.guard import guard_server
from kneeml.serving.identity import require_intact
from kneeml.serving.predictor import Predictor


class KneeModel(PythonModel):
    def __init__(self, task: ModuleType) -> None:
        self.task = task

    def load_context(self, context: PythonModelContext) -> None:
        folder = Path(context.artifacts["knee"])
        require_intact(folder.parents[1])
        self.predictor = Predictor(folder, self.task)
        # The server has dozens of threads. More decoding at once than cores only costs memory.
        self.turns = Semaphore(cores())
        inputs = self.task.inputs(self.predictor.settings.preprocess)
        guard_server([*inputs, *self.task.OPTIONS, "source"])

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame) -> pd.DataFrame:  # type: ignore[override]
        answers = []
        for number, request in enumerate(model_input.to_dict("records")):
            source = request.get("source")
            is_named = not pd.isna(source) and source != ""
            with self.turns:
                answers += self.predictor.answer(request, str(source if is_named else number))
        # Object columns keep None, which is JSON; NaN is not.
        return pd.DataFrame(answers, columns=self.predictor.fields, dtype=object)
