import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from kneeml.data.cohort import folds
from kneeml.data.placements import Placements
from kneeml.data.summary import cautions
from kneeml.workspace.params.schema import Split

PEOPLE = st.lists(st.text("01aé", min_size=1, max_size=3), min_size=1, max_size=60)


def splits(people, seed):
    cases = pd.DataFrame({"person": people, "split": ""})
    return list(Placements().assign(cases, Split(seed=seed)))


@given(PEOPLE, PEOPLE, st.integers(0, 99))
def test_a_split_follows_from_the_person_alone(people, more, seed):
    together = splits(more + people[::-1], seed)
    assert together[len(more) :][::-1] == splits(people, seed)
    assert len(set(zip(more + people[::-1], together, strict=True))) == len({*people, *more})


@given(PEOPLE, st.integers(2, 6))
def test_folds_keep_people_whole_and_differ_by_one_person_at_most(people, count):
    cases = pd.DataFrame({"person": people, "truth": [len(name) % 2 for name in people]})
    each = folds(cases, count).groupby(cases["person"])
    assert (each.nunique() == 1).all()
    sizes = each.first().value_counts().reindex(range(count), fill_value=0)
    assert sizes.max() - sizes.min() <= 1


def test_a_missing_grade_and_ids_that_may_be_one_person_are_pointed_out():
    rows = [["a", "007", "train", "0"], ["b", "7", "val", "0"], ["c", "70", "train", "1"]]
    grade, ids = cautions(pd.DataFrame(rows, columns=["case", "person", "split", "label_grade"]))
    assert grade == "The val split has no case of grade 1."
    assert ids.startswith("2 ids differ")
