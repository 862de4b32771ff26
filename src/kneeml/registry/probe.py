"""Run as a script: answer requests from standard input with a package that must stand alone."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

SHIFT, GAMMA = 0.015, 1.1


def strain(predictor: Any, request: dict[str, str]) -> dict[str, float]:
    """One case's time, and how far its probabilities move under two changes that mean nothing."""

    def probabilities(array: Any) -> Any:
        answer = predictor.score(replace(prepared, array=array))
        each = [value for key, value in answer.items() if key.startswith("probability_")]
        return np.array(each or [answer["probability"]])

    start = time.perf_counter()
    prepared = next(found for found in predictor.prepare(request) if hasattr(found, "array"))
    plain, array = probabilities(prepared.array), prepared.array
    found = {"seconds": time.perf_counter() - start}
    rows, columns = (
        np.maximum(np.arange(n) - max(round(SHIFT * n), 1), 0) for n in array.shape[-2:]
    )
    changed = {
        "shift": array[..., rows[:, None], columns],
        "contrast": np.rint(255 * (array / 255) ** GAMMA).astype(np.uint8),
    }
    return found | {key: np.abs(probabilities(new) - plain).max() for key, new in changed.items()}


if __name__ == "__main__":
    # A None in sys.modules makes the import fail.
    sys.modules.update(dict.fromkeys(["kneeml", "torch"]))  # type: ignore[arg-type]

    import mlflow.pyfunc
    import pandas as pd

    model, every, answers = mlflow.pyfunc.load_model(sys.argv[1]), int(sys.argv[3]), []
    for request in map(json.loads, sys.stdin):
        for answer in model.predict(pd.DataFrame([request], dtype=object)).to_dict("records"):
            if every and int(answer["source"]) % every == 0 and answer["status"] == "ok":
                answer |= strain(model.unwrap_python_model().predictor, request)
            answers.append(answer)
    Path(sys.argv[2]).write_text(json.dumps(answers, allow_nan=False))
