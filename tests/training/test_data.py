import numpy as np
import pandas as pd
import pytest

from kneeml.training.batches import EpochSampler
from kneeml.training.data import TrainingData
from kneeml.workspace.params.schema import Model
from kneeml.workspace.params.xray import Xray


def test_each_data_set_fills_its_share_of_an_epoch():
    rows = pd.DataFrame({"dataset": ["x"] * 900 + ["y"] * 100, "row": range(1000)})
    rows["truth"] = (rows["row"] % 10 == 0).astype(int)
    classes, shares = {"a": [0], "b": [2]}, {"x": 1, "y": 3}
    model = Model(task="xray", label="grade", classes=classes, datasets=["x", "y"], shares=shares)
    chances = TrainingData(model, Xray(), None, rows, rows).chances(Xray().recipe)
    drawn = rows.iloc[list(EpochSampler(np.array(rows["truth"]), True, 0, 5, chances))]
    assert (drawn["dataset"] == "y").mean() == pytest.approx(0.75, abs=0.02)
    assert list(drawn.groupby("dataset")["truth"].mean()) == pytest.approx([0.5, 0.5], abs=0.03)
