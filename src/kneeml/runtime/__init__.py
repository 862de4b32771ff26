"""All that a model needs in order to answer: `Predictor(Bundle.load(folder)).predict(case)`.

This folder and `core/` work when they are copied into a folder of any name. So their imports are
relative, and they import nothing else of kneeml, and no torch, MLflow, pandas or pydantic.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
