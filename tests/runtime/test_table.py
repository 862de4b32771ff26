"""A study's table: ids, the film to use, and change."""

from dataclasses import replace

import numpy as np
import pytest

from kneeml.runtime import table as module
from kneeml.runtime.answer import Answer
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.case import Case
from kneeml.runtime.errors import Notice
from kneeml.runtime.settings import CalibratedTarget, Settings
from kneeml.runtime.table import IDS, MEASURES, Table, noise_key
from tests.films import as_dicom
from tests.helpers import crop, damaged

GRADES = {f"KL-{grade}": [grade] for grade in range(5)}
TARGET = CalibratedTarget("grade", GRADES, calibration=Calibration(1.0, [0] * 5, None))
SETTINGS = Settings("xray", [TARGET], {"size": 224}, False)
BLANK = np.zeros((2, 2), np.uint8)


def dicom(person="007a", day="20200131", time="", pixels=None, **tags):
    ids = {"PatientID": person, "StudyDate": day, "AcquisitionTime": time, "ImageLaterality": "R"}
    return as_dicom(crop() if pixels is None else pixels, **ids | tags)


def knee(source="", side="R", warnings=(), spacing=None, status="ok", header=None, **measures):
    notices = tuple(Notice(code, code) for code in warnings)
    answer = Answer(source, "", "", False, None, status, side=side, warnings=notices)
    return Case({"image": dicom(pixels=BLANK, **header or {})}), answer, measures, spacing


def on(day, **more):
    return knee(**more | {"header": {"day": day} | more.get("header", {})})


def finished(*knees, settings=SETTINGS):
    table = Table(settings, ["source", "status", "side", *MEASURES, "jsw_spacing"])
    rows = [
        table.rows(case, [answer])[0] | measures | {"jsw_spacing": spacing}
        for case, answer, measures, spacing in knees
    ]
    rows = list(table.finish(lambda: rows))
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture(autouse=True)
def noise(monkeypatch):
    monkeypatch.setattr(module, "GRADE_NOISE", {noise_key(SETTINGS): 0.5})
    monkeypatch.setattr(module, "WIDTH_NOISE", {"jsw_medial": 0.01})


def test_ids_are_the_headers_text_even_in_a_refused_row_and_nothing_else_of_it_is_given():
    tags = {"AccessionNumber": "0a1", "StudyInstanceUID": "1.2", "PatientBirthDate": "19310704"}
    table = finished(knee(status="refused", header=tags))
    assert [table[name][0] for name in IDS] == ["007a", "2020-01-31", "0a1", "1.2"]
    assert table["use"] == [False]
    assert "1931" not in str(table)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("stated", "day"), [("1999.12.31", "1999-12-31"), ("20200231", None), ("", None)]
)
def test_a_date_is_valid_or_blank(stated, day):
    assert finished(on(stated))["visit_date"] == [day]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_header_costs_no_row():
    table, (_, answer, _, _) = Table(SETTINGS, ["source"]), knee()
    for data in damaged(dicom(pixels=BLANK, AccessionNumber="1"), 200):
        assert len(table.rows(Case({"image": data}), [answer])) == 1


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"source": "b"}, {"warnings": ["metal"], "header": {"time": "11"}}),
        ({"source": "b", "header": {"time": "1101"}}, {"header": {"time": "110059.9"}}),
        ({"source": "a", "expected_grade": 1}, {"source": "b", "expected_grade": 3}),
        ({"source": "a", "expected_grade": 3}, {"source": "b", "expected_grade": 1}),
    ],
)
def test_the_film_to_use_follows_the_rule_in_any_order(better, worse):
    others = knee(side="L"), knee(header={"person": "007A"}), knee(status="refused")
    table = finished(knee(**worse), knee(**better), *others)
    assert table["films_at_visit"] == [2, 2, 1, 1, None]
    assert table["use"] == [False, True, True, True, False]
    assert finished(knee(**better), knee(**worse))["use"] == [True, False]


def test_films_that_name_nobody_share_a_visit_only_within_a_study():
    studies = ["1.1", "1.1", "1.2", "", ""]
    table = finished(*(knee(header={"person": "ANON", "StudyInstanceUID": uid}) for uid in studies))
    assert table["films_at_visit"] == [2, 2, 1, 1, 1]
    assert set(table["person"]) == set(table["first_visit_date"]) == {None}


def test_change_is_from_the_first_visits_chosen_film_and_called_only_beyond_the_noise():
    table = finished(
        on("20220101", expected_grade=2.75),
        on("20200101", expected_grade=0.0, warnings=["metal"]),
        on("20200101", expected_grade=2.0),
        on("20210101", expected_grade=2.5),
        on("20230101", expected_grade=1.25),
        on("20190101", expected_grade=4.0, side="L"),
        on("", expected_grade=4.0),
    )
    assert table["expected_grade_change"] == [0.75, None, None, 0.5, -0.75, None, None]
    trends = ["increase", None, None, "within noise", "decrease", None, None]
    assert table["expected_grade_trend"] == trends
    assert table["first_visit_date"][::2] == ["2020-01-01"] * 3 + [None]


def test_the_grades_noise_holds_for_an_export_and_not_for_an_adaptation():
    visits = on("20200101", expected_grade=0.0), on("20210101", expected_grade=4.0)
    adapted = SETTINGS.recalibrated(replace(TARGET.calibration, scale=1.1))
    for settings, trend in [(replace(SETTINGS, code="a"), "increase"), (adapted, "noise unknown")]:
        assert finished(*visits, settings=settings)["expected_grade_trend"] == [None, trend]


def test_millimetres_compare_only_within_one_kind_of_spacing():
    table = finished(
        on("20200101", jsw_medial_ratio=0.06, jsw_medial_mm=5.0, spacing="detector"),
        on("20210101", jsw_medial_ratio=0.06, jsw_medial_mm=3.0, spacing="detector"),
        on("20220101", jsw_medial_ratio=0.04, jsw_medial_mm=3.0, spacing="calibrated"),
    )
    assert table["jsw_medial_mm_change"] == [None, -2.0, None]
    assert table["jsw_medial_trend"] == [None, "within noise", "decrease"]
    assert table["change_note"] == [None, None, module.OTHER_SPACING]


@pytest.mark.parametrize(
    "headers",
    [
        [{"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19600101"}],
        [{"PatientSex": "F"}, {"PatientSex": "M"}],
        [{}] * 21,
    ],
)
def test_an_id_that_may_be_several_peoples_joins_no_studies(headers):
    table = finished(
        *(
            on(f"{2000 + n // 3}0101", header=tags | {"StudyInstanceUID": f"1.{n}"})
            for n, tags in enumerate(headers)
        )
    )
    assert all(table["use"])
    assert set(table["expected_grade_change"]) == {None}
    assert set(table["change_note"]) == {module.SHARED_ID}


def test_films_of_different_views_are_not_compared():
    views = {"20200101": "PA", "20210101": "AP", "20220101": "PA", "20230101": ""}
    knees = [
        on(day, header={"ViewPosition": view}, expected_grade=float(number))
        for number, (day, view) in enumerate(views.items())
    ]
    table = finished(*knees)
    assert table["expected_grade_change"] == [None, None, 2, 3]
    assert table["change_note"] == [None, module.OTHER_VIEW, None, None]


def test_a_width_that_the_first_visit_lacks_has_a_note():
    table = finished(on("20200101"), on("20210101", jsw_medial_ratio=0.06))
    assert table["change_note"] == [None, module.NO_FIRST_WIDTH]


def test_a_knee_whose_side_is_in_doubt_is_no_baseline():
    table = finished(
        on("20200101", expected_grade=0.0, warnings=["side_unclear"]),
        on("20210101", expected_grade=3.0),
    )
    assert table["expected_grade_change"] == [None, None]
    assert table["change_note"] == [module.DOUBTED_SIDE, None]
