"""Run as a script: answer requests from standard input with a package that must stand alone."""

import gc
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    # A None in sys.modules makes the import fail.
    sys.modules.update(dict.fromkeys(["kneeml", "torch"]))  # type: ignore[arg-type]
    gc.set_threshold(100_000)  # Else a quarter of MLflow's import goes to seeking garbage.

    import mlflow.pyfunc
    import pandas as pd

    model, answers = mlflow.pyfunc.load_model(sys.argv[1]), []
    for request in map(json.loads, sys.stdin):
        answers += model.predict(pd.DataFrame([request], dtype=object)).to_dict("records")
    Path(sys.argv[2]).write_text(json.dumps(answers, allow_nan=False), "utf-8")
    gc.freeze()
