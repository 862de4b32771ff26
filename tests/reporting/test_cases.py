import pandas as pd

from kneeml.evaluation.subgroups import group_of, in_order
from kneeml.reporting.cases import AGE, Part, who_is_in


def part(**columns):
    cases = pd.DataFrame({"person": "007", "truth": 0, "refusal": "", **columns})
    return Part(cases)


def test_an_id_is_missed_under_its_data_sets_name_too():
    assert part(person=["a/unknown-0a1b2c"], person_id="unknown-0a1b2c").people is None


def test_strangers_in_one_group_of_copies_stay_two_patients():
    joined = part(person="unknown-copies-1", person_id=["a", "b"], extra_age=["50", "70"])
    assert (joined.people, joined.demographics()[AGE]) == (2, "60.0 ± 14.1 (50 to 70)")


def test_one_patient_is_no_plural():
    assert [part(person=list(ids)).whose for ids in ("aa", "ab")] == [
        " of 1 patient",
        " of 2 patients",
    ]


def test_refusals_are_counted_by_class():
    own = part(truth=[0, 1, 1, 1], refusal=["", "", "no knee", "no knee"])
    assert own.by_class("ab") == {"a": 1, "b": 1}
    assert own.by_class("ab", refused=True) == {"a": 0, "b": 2}


def test_ages_fall_into_bands_however_they_are_written():
    ages = pd.DataFrame({"extra_age": ["39", "059Y", "59,9", "60", "91 years", "old", ""]})
    groups = group_of(ages, "Age")
    assert list(groups[:3]) == ["under 40", "50 to under 60", "50 to under 60"]
    assert in_order(groups[:-1])[2:] == ["60 to under 70", "80 or over", "OLD"]


def test_each_split_says_who_is_in_it():
    parts = {"Training": part(extra_sex=["f", "F", "m", ""]), "Testing": part(extra_sex=["M"])}
    assert who_is_in(parts) == {
        "sex F": ["2 (50%)", "0 (0%)"],
        "sex M": ["1 (25%)", "1 (100%)"],
        "sex not given": ["1 (25%)", "0 (0%)"],
    }


def test_a_patient_counts_once_and_the_table_comes_before_the_headers():
    columns = {"extra_gender": ["f", "f", "M", ""], "header_sex": "O", "extra_age": ""}
    tested = part(person=list("aabc"), header_age=["52", "50", "70", "999"], **columns)
    assert tested.demographics() == {
        AGE: "60.0 ± 14.1 (50 to 70), not given for 1",
        "Sex": "1 female (33%), 1 male (33%), 1 not given (33%)",
    }
    assert part(person=["a"]).demographics() == {}
