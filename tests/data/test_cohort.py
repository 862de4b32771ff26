"""One model's cases from several data sets."""

import numpy as np
import pandas as pd
import pytest

from kneeml.core.key import Key
from kneeml.data.arrays import Arrays
from kneeml.data.cohort import OUTSIDE, hash_sites, hash_training_data, part, read_cohort
from kneeml.data.exclusions import TWO_KNEES
from kneeml.data.manifest import write_csv
from kneeml.data.trained_on import MARKS, TrainedOn, marks_of
from kneeml.errors import KneemlError
from kneeml.prediction.provenance import save_trained_on, was_trained_on
from kneeml.prediction.reference import Reference
from kneeml.runtime.bundle import BUNDLE
from kneeml.workspace.params.load import check_values
from kneeml.workspace.params.schema import Model

MODEL = {"task": "xray", "label": "grade", "classes": {"a": [0], "b": [2]}, "datasets": ["x", "y"]}
# Each case's person, split and image, whose one pixel is its digest.
CASES = {
    "x": [("1", "train", 10), ("2", "test", 20), ("3", "test", 30)],
    "y": [("1", "test", 40), ("2", "train", 20), ("4", "val", 50)],
}


KEY = Key(b"secret")


def cohort_of(folder, cases=CASES, own_ids=(), **keys):
    tables = {}
    for name, rows in cases.items():
        manifest = pd.DataFrame(rows, columns=["person", "split", "digest"])
        np.save(folder / f"{name}.npy", manifest[["digest"]].to_numpy(np.uint8))
        tables[name] = folder / f"{name}-manifest.csv", folder / f"{name}-prepared.csv"
        write_csv(manifest.assign(reason="", label_grade="0"), tables[name][0])
        write_csv(manifest[["digest"]].assign(refusal="", dropped=""), tables[name][1])
    cohort = read_cohort(tables, Model(**MODEL, **keys), own_ids)
    cohort[MARKS] = marks_of(cohort, KEY, cohort[:0])
    return cohort, Arrays(folder / "x.npy", folder / "y.npy")


def test_one_id_in_two_data_sets_is_one_person(tmp_path):
    cohort, _ = cohort_of(tmp_path)
    assert cohort["person"][0] == cohort["person"][3]
    assert cohort["reason"][3] == "the person is also in train"
    assert list(part(cohort, "test")["person_id"]) == ["3"]


def test_a_film_of_two_knees_with_one_label_is_left_out_and_no_refusal_of_the_models(tmp_path):
    cohort_of(tmp_path)
    tables = {"x": (tmp_path / "x-manifest.csv", tmp_path / "x-prepared.csv")}
    prepared = {"digest": ["10", "20", "30"], "refusal": ["", TWO_KNEES, "no knee"], "dropped": ""}
    write_csv(pd.DataFrame(prepared), tables["x"][1])
    assert list(part(read_cohort(tables, Model(**MODEL)), "test")["refusal"]) == ["no knee"]


def test_own_ids_count_within_their_data_set_and_an_image_in_one_alone(tmp_path):
    cohort, arrays = cohort_of(tmp_path, own_ids=["y"])
    assert [str(arrays[row][0]) for row in cohort["row"]] == list(cohort["digest"])
    assert list(part(cohort, "test")["person_id"]) == ["3", "y/1"]
    assert cohort["reason"][1] == "duplicate: of an image in y"

    (tmp_path / BUNDLE).mkdir(parents=True)
    save_trained_on(part(cohort, "train"), tmp_path / BUNDLE, KEY)
    assert not was_trained_on(tmp_path, part(cohort, "test")).any()
    # Under another name, it may be the same data again.
    renamed = part(cohort, "test").assign(dataset="z", own_ids="")
    assert list(was_trained_on(tmp_path, renamed)) == [False, True]


def test_only_what_a_network_learns_from_changes_the_hash(tmp_path):
    def hashed(extra):
        return hash_training_data(*cohort_of(tmp_path, CASES | extra), Model(**MODEL))

    assert hashed({"x": [("9", "test", 5), *CASES["x"]]}) == hashed({})
    assert hashed({"x": [("1", "train", 11), *CASES["x"][1:]]}) != hashed({})


def test_a_case_that_moves_to_another_site_changes_their_hash():
    def hashed(sites):
        return hash_sites(pd.DataFrame({"extra_site": list(sites)}))

    assert hashed("aab") == hashed("xXy") != hashed("abb") != hashed("aaa") == ""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dataset": "x"}, "either `dataset` or `datasets`"),
        ({"datasets": ["x", "z"]}, "no xray set named z"),
        ({"recipe": {"train.epoch": 1}}, "models.m.recipe: the recipe has no key train.epoch"),
        ({"shares": {"x": 1}}, "a share for each"),
        ({"start_from": "m"}, "name a version"),
        ({"recipe": {"distill": {"teachers": ["models:/m@champion"]}}}, "name a version"),
    ],
)
def test_a_faulty_model_is_named(change, cause):
    datasets = {name: {"task": "xray", "path": name} for name in CASES}
    with pytest.raises(KneemlError, match=cause):
        check_values({"datasets": datasets, "models": {"m": MODEL | change}})


def test_the_tasks_teachers_are_no_students_and_no_two_models_teach_each_other():
    values = {"datasets": {name: {"task": "xray", "path": name} for name in CASES}}
    values["xray"] = {"recipe": {"distill": {"teachers": ["a", "models:/b/1"]}}}
    models = {"a": MODEL, "b": MODEL, "student": MODEL, "next": MODEL | {"start_from": "a"}}
    params = check_values(values | {"models": models})
    both = ["a", "models:/b/1"]
    assert list(map(params.parents, params.models.values())) == [[], [], both, both]
    with pytest.raises(KneemlError, match=r"own champion \((a -> student|student -> a) ->"):
        check_values(values | {"models": models | {"a": MODEL | {"start_from": "student"}}})


def test_a_model_has_seen_whom_any_parent_has(tmp_path):
    cases = cohort_of(tmp_path, own_ids=["y"])[0].loc[[0, 2, 3, 5]]
    parents = [tmp_path / name for name in ("start", "teacher")]
    for package, row in zip(parents, [0, 2], strict=True):
        (package / BUNDLE).mkdir(parents=True)
        save_trained_on(cases.loc[[row]], package / BUNDLE, KEY)
        Reference({}, {}).save(package / BUNDLE)
    (tmp_path / BUNDLE).mkdir(parents=True)
    save_trained_on(cases.loc[[3]], tmp_path / BUNDLE, KEY, parents)
    later_visits = cases.assign(
        digest="new", **{MARKS: cases[MARKS].str.replace(r"\b\d0\b", "", regex=True)}
    )
    assert list(was_trained_on(tmp_path, later_visits)) == [True, True, True, False]


def test_a_site_that_is_left_out_is_a_split_of_its_own(tmp_path):
    cohort, _ = cohort_of(tmp_path, leave_out="Y")
    assert list(part(cohort, OUTSIDE)["person_id"]) == ["1", "2", "4"]
    assert cohort["reason"][0] == "the person is also at the site that is left out"
    assert set(cohort.loc[cohort["split"] != OUTSIDE, "dataset"]) == {"x"}
    with pytest.raises(KneemlError, match="It has: x, y"):
        cohort_of(tmp_path, leave_out="z")


@pytest.mark.parametrize(
    ("learnt", "asked", "is_seen"),
    [
        (("a", ""), ("", ""), True),
        (("a", ""), ("b", ""), True),
        (("a", ""), ("b", "yes"), False),
        (("a", ""), ("", "yes"), False),
        (("a", "yes"), ("b", ""), False),
        # Whoever needed --own-ids for a first visit gives it for the second too.
        (("a", "yes"), ("", "yes"), True),
        (("", "yes"), ("", "yes"), True),
        (("", "yes"), ("", ""), True),
    ],
)
def test_another_image_of_the_same_id(learnt, asked, is_seen):
    def case(dataset, own_ids, digest):
        shown = f"{dataset}/1" if dataset and own_ids else "1"
        cells = {"person": "1", "person_id": shown, "dataset": dataset, "own_ids": own_ids}
        return pd.DataFrame([cells | {"digest": digest}])

    first, second = case(*learnt, "10"), case(*asked, "20")
    second[MARKS] = marks_of(second, KEY, first[: int(not learnt[1])])
    assert TrainedOn.of(KEY, first, first[:0]).in_training(second)[0] == is_seen
