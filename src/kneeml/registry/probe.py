"""Run as a script: answer batches from standard input with a package that must stand alone."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    # A None in sys.modules makes the import fail.
    sys.modules.update(dict.fromkeys(["kneeml", "torch"]))  # type: ignore[arg-type]

    import mlflow.pyfunc
    import pandas as pd

    model = mlflow.pyfunc.load_model(sys.argv[1])
    answers = [model.predict(pd.DataFrame(json.loads(line), dtype=object)) for line in sys.stdin]
    Path(sys.argv[2]).write_text(json.dumps(pd.concat(answers).to_dict("records"), allow_nan=False))
