"""All that a model needs in order to answer: `Predictor(Bundle.load(folder)).predict(case)`.

This folder works when it is copied by itself, under any name. So its imports are relative, and it
imports nothing else of kneeml, and no torch, MLflow, pandas or pydantic.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
