"""Reading a hospital's labels, of which some were given with the model's answer in view."""

from dataclasses import replace

import pytest

from kneeml.data.trained_on import TrainedOn
from kneeml.errors import KneemlError
from kneeml.pipeline.adaptation.local import read_local
from kneeml.prediction.reference import Reference
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.workspace.params.schema import AS_IT_IS
from tests.helpers import crop, save
from tests.runtime.test_bundle import bundle


def read(workspace, folder, blind, only_blind):
    (folder / BUNDLE.parent).mkdir()
    model = bundle(folder / BUNDLE, 0.01)
    TrainedOn().save(model.folder)
    Reference({}, {}).save(model.folder)
    Bundle.seal(model.folder, replace(model.settings, phantom=True))
    rows = ["image,grade,person,blind"]
    for number in range(36):
        save(folder / f"site/{number}.png", crop(number, number % 2 * 2))
        rows.append(f"{number}.png,{number % 2 * 2},P{number},{'yes' if number < blind else 'no'}")
    site = save(folder / "site/labels.csv", "\n".join(rows)).parent
    return read_local(workspace, folder, site, site, AS_IT_IS, folder, True, only_blind)


def test_they_are_kept_and_counted_and_each_fold_has_blind_ones(workspace, tmp_path):
    local = read(workspace, tmp_path, 30, only_blind=False)
    assert (len(local.cases), local.blind.sum()) == (36, 30)
    assert set(local.fold[local.blind]) == set(range(5))
    assert "6 cases were graded with the model's answer in view" in " ".join(local.cautions)


@pytest.mark.parametrize("only_blind", [True, False])
def test_too_few_blind_ones_get_the_cause_and_the_remedy(workspace, tmp_path, only_blind):
    with pytest.raises(KneemlError, match=r"has 4 blind.*Another 32 .* in view.*Grade 26 or more"):
        read(workspace, tmp_path, 4, only_blind)
