"""Who is who, from a table's ids and DICOM headers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from kneeml.data.index import build_manifest
from kneeml.data.manifest import used
from kneeml.data.people import VISIT_COLUMNS, connected, name_people, real_ids
from kneeml.data.readers.xray import sources
from kneeml.workspace.params.schema import Selection, Split
from tests.helpers import save
from tests.hospital import patient_id, write_export


def named(table, header, **more):
    cases = pd.DataFrame({"person": table, "digest": [f"{n:012}" for n in range(len(table))]})
    cases["case"] = [f"row {n + 2}: secret.dcm" for n in cases.index]
    visits = pd.DataFrame({"patient_id": header, **more}).reindex(
        columns=VISIT_COLUMNS, fill_value=""
    )
    people, notes = name_people(cases, visits)
    assert "secret" not in " ".join(notes)
    return list(real_ids(people["person"])), list(people["other_id"]), " ".join(notes)


def test_the_table_names_the_person_and_the_header_fills_in():
    people, others, notes = named(["s1", "", "", "0", "N/A"], ["p1", "p1", "p2", "", ""])
    assert people == ["s1", "s1", "p2", "0", ""]
    assert others == ["p1", "p1", "", "", ""]
    assert "1 row has an id such as N/A" in notes
    assert "1 case names no person" in notes


@pytest.mark.parametrize(
    ("header", "more", "cause"),
    [
        (["Anonymous"] * 3, {}, "is a placeholder"),
        (["000000"] * 3, {}, "is a placeholder"),
        (["k9"] * 3, {"birth_date": ["1950", "1951", "1952"]}, "several birth dates"),
        (["STUDY7"] * 13, {}, "too many studies"),
    ],
)
def test_an_anonymisers_constant_names_nobody(header, more, cause):
    people, _, notes = named([""] * len(header), header, **more)
    assert people == [""] * len(header)
    assert cause in notes


def test_a_constant_does_not_join_the_people_of_a_table():
    assert named(list("abcd"), ["k9"] * 4)[0] == list("abcd")
    assert named(list("ab"), ["k9"] * 2, sex=["F", "M"])[0] == list("ab")


def test_ids_that_contradict_each_other_are_told_and_never_split_a_patient():
    people, others, notes = named(["a", "b", "c", "c"], ["p1", "p1", "p2", "p3"])
    assert (people, others) == (["p1", "p1", "c", "c"], ["a", "b", "p2", "p3"])
    assert "gives 2 ids to rows whose DICOM headers name 1 patient, as in row 2, 3" in notes
    assert "several patient ids in their DICOM headers, as in row 4, 5" in notes
    assert "two birth dates" in named(["", ""], ["p", "p"], birth_date=["1950", "1960"])[2]


@given(st.lists(st.tuples(*[st.sampled_from(["", *"abcde"])] * 2), min_size=1, max_size=12))
def test_groups_are_the_connected_components(rows):
    links = [[any(x == y != "" for x, y in zip(a, b, strict=True)) for a in rows] for b in rows]
    group = connected(*(pd.Series(column) for column in zip(*rows, strict=True)))
    assert list(pd.factorize(group)[0]) == list(connected_components(np.array(links))[1])


def manifest_of(folder):
    source = sources.read_source(folder, Selection())
    return build_manifest(folder, source, sources.fingerprint, Split())


def test_a_given_split_never_scores_a_patient_whom_the_header_puts_in_another(tmp_path):
    write_export(tmp_path, [1])
    rows = [f"{patient_id(1)}{side}.dcm,0,{split}" for side, split in [("L", "val"), ("R", "test")]]
    save(tmp_path / "grades.csv", "\n".join(["path,label,split", *rows]))
    assert list(manifest_of(tmp_path)[0]["reason"]) == ["", "the person is also in val"]


@pytest.mark.parametrize(
    ("readings", "label"),
    [
        (["A,2,yes", "B,1,yes"], "2"),
        (["A,4,yes", "B,1,yes", "C,2,yes"], "2"),
        (["A,3,yes", "B,3,yes", "Consensus,1,yes"], "1"),
        (["A,3,no", "B,0,yes"], "0"),
    ],
)
def test_several_readers_rows_are_readings_of_one_knee(tmp_path, readings, label):
    write_export(tmp_path, [1])
    rows = [f"{patient_id(1)}L.dcm,{reading}" for reading in readings]
    save(tmp_path / "grades.csv", "\n".join(["path,reader,label,blind", *rows]))
    manifest, notes = manifest_of(tmp_path)
    assert list(used(manifest)["label_grade"]) == [label]
    assert "1 case has readings by several readers" in " ".join(notes)


def test_a_label_that_was_not_blind_is_learnt_from_and_never_scored(tmp_path):
    write_export(tmp_path, range(20))
    rows = [
        f"{patient_id(n)}{side}.dcm,0,{'yes' if side == 'L' and n < 12 else 'no'}"
        for n in range(20)
        for side in "LR"
    ]
    save(tmp_path / "grades.csv", "\n".join(["path,label,blind", *rows]))
    manifest = manifest_of(tmp_path)[0]
    kept = used(manifest)
    assert set(kept["split"][kept["extra_blind"] == "no"]) == {"train"}
    assert set(kept["person"]) == set(map(patient_id, range(20)))
    assert "graded with the model's answer in view" in set(manifest["reason"])
