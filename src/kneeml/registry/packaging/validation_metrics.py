"""The validation figures and curves that DVC shows, so that recipes are chosen on them."""

import json

import pandas as pd
from sklearn.metrics import roc_curve

from kneeml.data.manifest import write_csv
from kneeml.evaluation.predictions import Predictions
from kneeml.files import write_whole
from kneeml.training.record import RunRecord
from kneeml.workspace import ModelFiles


def write_validation_metrics(
    files: ModelFiles, record: RunRecord, predictions: Predictions
) -> None:
    figures = {f"val_{key}": figure.value for key, figure in predictions.statistics.items()}
    write_whole(files.choose_on, json.dumps(figures, indent=2))
    history = pd.DataFrame(record.history)
    write_csv(history.assign(epoch=history.index + 1), files.epochs)
    # Of more than two classes, the first stands against the rest.
    false, true, _ = roc_curve(predictions.y_true > 0, 1 - predictions.y_prob[:, 0])
    write_csv(pd.DataFrame({"false_positive_rate": false, "sensitivity": true}), files.roc)
