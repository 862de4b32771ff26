import numpy as np
import pandas as pd
import pytest

from kneeml.data.trained_on import TrainedOn
from kneeml.runtime.bundle import BUNDLE
from kneeml.training.batches import EpochSampler
from kneeml.training.data import TrainingData
from kneeml.training.teachers import Teacher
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


@pytest.mark.parametrize(
    ("known", "scored"), [(0, 40), (200, 40), (360, 20), (380, None), (400, None)]
)
def test_a_search_is_scored_on_nobody_whom_a_teacher_knows(tmp_path, known, scored):
    names = np.arange(450).astype(str)
    rows = pd.DataFrame({"person": names, "digest": names, "truth": np.arange(450) % 2})
    (tmp_path / BUNDLE).mkdir(parents=True)
    TrainedOn(images=set(names[:known])).save(tmp_path / BUNDLE)
    teachers = (Teacher("teacher", tmp_path, tmp_path),)
    data = TrainingData(None, Xray(), None, rows[:400], rows[400:], teachers=teachers).for_search(
        15
    )
    assert data.val.index.min() >= known
    assert data.train.index.intersection(data.val.index).empty
    assert (len(data.train), len(data.val)) == ((400 - scored, scored) if scored else (400, 50))
