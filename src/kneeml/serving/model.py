"""The predictor as an MLflow model."""

from pathlib import Path
from threading import Semaphore
from types import ModuleType

import pandas as pd
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from kneeml.imaging.runtime import cores
from kneeml.serving.guard import MAX_ROWS, guard_server
from kneeml.serving.predictor import Predictor


class KneeModel(PythonModel):
    def __init__(self, task: ModuleType) -> None:
        self.task = task

    def load_context(self, context: PythonModelContext) -> None:
        self.predictor = Predictor(Path(context.artifacts["knee"]), self.task)
        # The server has dozens of threads. More decoding at once than cores only costs memory.
        self.turns = Semaphore(cores())
        guard_server()

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame) -> pd.DataFrame:  # type: ignore[override]
        answers = []
        if len(model_input) > MAX_ROWS:
            answers.append(self.predictor.refuse("all", f"send at most {MAX_ROWS} rows at once"))
        else:
            for number, request in enumerate(model_input.to_dict("records")):
                source = request.get("source")
                named = isinstance(source, str) and source
                with self.turns:
                    answers += self.predictor.answer(request, named or str(number))
        # Object columns keep None, which is JSON; NaN is not.
        return pd.DataFrame(answers, columns=self.predictor.fields, dtype=object)
