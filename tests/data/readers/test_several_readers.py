"""Long and wide tables of several readers, from their rows to a manifest."""

import numpy as np
import pytest

from kneeml.cli import selection
from kneeml.data.index import describe_cases
from kneeml.data.manifest import used
from kneeml.data.readers.recognising import as_new, refuse_unfit
from kneeml.data.readings import GRADED_TWICE, ONLY_REPEAT, readings_in, reference_rule
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from tests.data.readers.xray.test_matching import knee
from tests.helpers import crop, encode, save


def read(folder, text, *columns, task="xray"):
    """The rows of `text` are parted by semicolons."""
    path = save(folder / "t.csv", text.replace(";", "\n"))
    return task_named(task).reader.read_source(path, selection(list(columns)), as_new)


def labels(source, target="grade"):
    return list(used(source.cases)[f"label_{target}"])


def readings(source, target="grade"):
    return [
        [f"{r.reader} {r.kind} {r.grade}" for r in given if r.target == target]
        for given in readings_in(used(source.cases))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "path,reader,kind,KL;a,1,first,1;a,2,,3;a,1,Repeat,0;a,,consensus,2;b,1,first,4;b,2,first,3",
        "path,Rater,Session,KL;a,1,1,1;a,2,2,3;a,1,2,0;a,Consensus,3,2;b,1,2,4;b,2,1,3",
        "path,Reader 1 KL,Reader 2 KL,Reader 1 KL (repeat),Consensus;a,1,3,0,2;b,4,3,,",
        "path,KL rater 1 read 1,KL rater 2 read 1,KL rater 1 read 2,Final KL;a,1,3,0,2;b,4,3,,",
        "path,reader,kind,KL,Consensus;a,1,first,1,2;a,2,first,3,2;a,1,repeat,0,;b,1,,4,;b,2,,3,",
    ],
)
def test_each_shape_of_table_gives_the_same_readings_and_labels(tmp_path, text):
    source = read(tmp_path, text)
    assert labels(source) == ["2", "4"]
    assert [sorted(given) for given in readings(source)] == [
        ["consensus consensus 2", "reader 1 first 1", "reader 1 repeat 0", "reader 2 first 3"],
        ["reader 1 first 4", "reader 2 first 3"],
    ]
    assert source.notes == [
        "The labels come from 2 readers. 2 cases have readings by several readers, who differ on "
        "2. For 1, the label is the consensus. For 1 with no consensus, the label is the median of "
        "the readers' grades, and of two middle grades the one that comes first in the table. 1 "
        "were read again by the same reader, which changes no label."
    ]


def test_a_long_table_of_accessions_and_both_knees(tmp_path):
    knee(tmp_path, "left", "1")
    knee(tmp_path, "right", "1", "R")
    source = read(
        tmp_path, "accession,reader,KL left,KL right;1,Zoe,1,2;1,bo,3,4;1,cy,2,4;1,zoe,1,2"
    )
    assert labels(source) == ["2", "4"]
    assert readings(source)[1] == ["Zoe first 2", "bo first 4", "cy first 4"]


def test_a_repeat_never_decides_and_two_unmarked_grades_of_one_reader_are_not_guessed_at(tmp_path):
    rows = "a,ann,repeat,4;a,ann,first,1;b,ann,first,1;b,bob,first,1;b,ann,first,2;c,ann,repeat,3"
    cases, _ = describe_cases(read(tmp_path, f"path,reader,kind,KL;{rows}"), None)
    assert list(used(cases)["label_grade"]) == ["1"]
    assert list(cases["reason"][2:]) == [GRADED_TWICE] * 3 + [ONLY_REPEAT]
    with pytest.raises(KneemlError, match="seems to be no grade"):
        read(tmp_path, "path,reader,KL,Consensus;a,ann,3,1;a,bob,3,1")
    with pytest.raises(KneemlError, match="row 3: write first, repeat or consensus under kind"):
        read(tmp_path, "path,reader,kind,KL;a,ann,first,1;a,bob,concensus,2")


def test_no_label_of_a_blind_case_was_given_with_a_models_answer_in_view(tmp_path):
    rows = "a,ann,first,no,4,3;a,bob,first,yes,1,;a,,consensus,no,3,;b,ann,,no,2,1;b,bob,,no,,2"
    source = read(tmp_path, f"path,reader,kind,blind,KL,jsn_medial;{rows}")
    kept = used(source.cases)[["label_grade", "label_jsn_medial", "extra_blind"]]
    assert kept.to_numpy().tolist() == [["1", "", "yes"], ["2", "1", "no"]]
    assert "On 1, readings made with a model's answer in view give way" in source.notes[0]


def test_a_cell_that_is_no_grade_is_not_outvoted(tmp_path):
    assert labels(read(tmp_path, "path,reader,KL;a,ann,1;a,bob,7;a,cy,1")) == ["7"]
    wide = "path,KL,JSN medial rater 1,JSN medial rater 2,JSN medial rater 3;a,1,1,4,1;b,1,0,2.2,3"
    assert labels(read(tmp_path, wide), "jsn_medial") == ["4", "2"]


def test_a_column_of_labels_stays_the_label_beside_its_readers(tmp_path):
    source = read(tmp_path, text := "path,KL,Reader 1 KL,Reader 2 KL;a,2,1,x;b,,3,3")
    assert labels(source) == ["2", ""]
    assert readings(source)[0] == ["consensus consensus 2", "reader 1 first 1"]
    assert "is taken as their consensus" in source.notes[1]
    chosen = read(tmp_path, text, "label=Reader 1 KL")
    assert labels(chosen) == ["1", "3"]
    assert not reference_rule(chosen.cases)
    rival = read(tmp_path, "path,KL,Final KL;a,2,1")
    assert labels(rival) == ["2"]
    assert 'give --column "label=Final KL"' in rival.notes[0]


def test_a_reader_can_be_left_out_and_one_reader_is_no_study(tmp_path):
    wide = "path,Reader 1 KL,Reader 2 KL,Reader 3 KL;a,1,3,3"
    assert labels(read(tmp_path, wide, "label_reader_2=")) == ["1"]
    source = read(tmp_path, "path,reader,kind,KL;a,ann,AP,1;b,ann,PA,2")
    assert "readings" not in source.cases
    assert not source.notes


def test_readers_copies_of_one_image_are_one_knee(tmp_path):
    for name in ("ann/a.png", "bob/a.png"):
        save(tmp_path / name, encode(crop()))
    source = read(tmp_path, "path,reader,KL;ann/a.png,ann,1;ann/a.png,cy,4;bob/a.png,bob,3")
    cases, notes = describe_cases(source, task_named("xray").reader.fingerprint)
    assert list(used(cases)["label_grade"]) == ["3"]
    assert "1 more rows hold readings of the same images. The labels come from 3" in notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "exam,sagittal,reader,kind,acl,meniscus;1,a.npy,1,first,yes,0;1,a.npy,2,first,0,0;"
        "1,a.npy,,consensus,0,",
        "exam,sagittal,Reader 1 ACL tear,ACL (reader 2),ACL consensus,Meniscus reader 1,"
        "meniscus_reader_2;1,a.npy,yes,no,no,0,0",
    ],
)
def test_tables_of_mri_exams(tmp_path, text):
    np.save(tmp_path / "a.npy", np.zeros((4, 8, 8)))
    source = read(tmp_path, text, task="mri")
    assert labels(source, "acl") == labels(source, "meniscus") == ["0"]
    expected = ["reader 1 first 1", "reader 2 first 0", "consensus consensus 0"]
    assert readings(source, "acl") == [expected]


def test_accessions_that_were_taken_for_paths_get_the_headers_and_the_remedy(tmp_path):
    knee(tmp_path, "a", "A1")
    text = "Image,Reader 1 KL,Reader 2 KL;A1,1,2"
    with pytest.raises(KneemlError, match=r'"accession=Image".*"Image", "Reader 1 KL"'):
        refuse_unfit(read(tmp_path, text), tmp_path, selection([]))
    assert labels(read(tmp_path, text, "accession=Image")) == ["1"]
