import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from kneeml.core.reading import Reading
from kneeml.core.target import MRI_TARGETS, Target
from kneeml.data.readings import as_cell, reference_rule
from kneeml.evaluation.agreement import CALLS, READINGS, _closeness, measure_agreement
from kneeml.evaluation.predictions import Predictions
from kneeml.reporting.agreement import agreement_csv, agreement_page, write_agreement

KL = Target("grade", {f"KL-{grade}": [grade] for grade in range(5)})


def study(seed, people=40, noise=(0.5, 0.5, 0.6), model=0.6):
    """Two alike knees of each person, with a column of grades for each reader and the model."""
    rng = np.random.default_rng(seed)

    def draw():
        return (rng.normal(size=people).repeat(2) + rng.normal(size=2 * people)) / 2**0.5

    severity = 1.5 + 1.3 * draw()
    spread = dict(zip(("ann", "bob", "cy"), noise, strict=False)) | {"model": model}
    grades = {name: (severity + sd * draw()).round().clip(0, 4) for name, sd in spread.items()}
    return pd.DataFrame(grades).assign(person=np.arange(people).repeat(2).astype(str))


def measure(wide, more=(), target=KL, unit="knees"):
    rows = wide.drop(columns="model").melt("person", None, "reader", "grade", ignore_index=False)
    rows = rows.assign(knee=rows.index, target=target.name, kind="first", blind=True)
    readings = pd.DataFrame([*rows[READINGS].to_numpy(), *more], columns=READINGS)
    calls = [
        (k, target.name, target.class_names[int(n)]) for k, n in wide["model"].dropna().items()
    ]
    return measure_agreement(readings, pd.DataFrame(calls, columns=CALLS), [target], unit)


def kappa(wide, a, b):
    both = wide[[a, b]].dropna()
    return cohen_kappa_score(both[a], both[b], weights="quadratic", labels=range(5))


def difference(wide):
    readers = wide.columns.drop(["model", "person"])
    with_model = np.mean([kappa(wide, reader, "model") for reader in readers])
    return with_model - np.mean([kappa(wide, a, b) for a, b in combinations(readers, 2)])


def pairs_of(agreement):
    return {(pair.first, pair.second.removeprefix("the ")): pair for pair in agreement.pairs}


def test_the_difference_and_its_interval_equal_a_literal_jackknife_by_person():
    wide = study(0, people=20)
    without = [difference(wide[wide["person"] != person]) for person in set(wide["person"])]
    reach = stats.t.ppf(0.975, 19) * (19 * np.var(without)) ** 0.5
    closeness = measure(wide)[0].closeness
    estimate, expected = closeness.difference, difference(wide)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx(
        (expected - reach, expected, expected + reach), abs=1e-6
    )
    assert (closeness.knees, closeness.people) == (40, 20)


def test_each_pair_is_measured_on_its_own_knees_and_the_difference_stays_paired():
    wide = study(1)
    wide.loc[:29, "cy"] = wide.loc[70:, "ann"] = wide.loc[40:43, "model"] = np.nan
    grades, positive = measure(wide)
    binary = wide.drop(columns="person").floordiv(2).clip(upper=1)
    for a, b in combinations(["ann", "bob", "cy", "model"], 2):
        pair, both = pairs_of(grades)[a, b], wide[[a, b]].dropna()
        assert pair.kappa.value == pytest.approx(kappa(wide, a, b))
        assert pair.same.value == pytest.approx((both[a] == both[b]).mean())
        assert (pair.table.confusion == confusion_matrix(both[a], both[b], labels=range(5))).all()
        assert pairs_of(positive)[a, b].kappa.value == pytest.approx(kappa(binary, a, b))
    shared = [wide[[*two, "model", "person"]].dropna() for two in combinations(wide.columns[:3], 2)]
    expected = np.average(list(map(difference, shared)), weights=list(map(len, shared)))
    assert grades.closeness.difference.value == pytest.approx(expected)
    assert positive.endpoint == "KL-2 or worse against below KL-2"


def test_a_kappa_has_the_interval_that_evaluate_gives_it():
    pair = pairs_of(measure(study(2))[0])["ann", "model"]
    table: Predictions = pair.table
    assert vars(pair.kappa) == pytest.approx(vars(table.estimates["kappa"]))


def test_repeats_consensus_and_readings_that_are_not_blind_each_keep_their_place():
    wide = study(3, noise=(0.5, 0.5))
    differing = wide.index[wide["ann"] != wide["bob"]]
    more = [(k, "", "grade", "ann", "repeat", True, wide["bob"][k]) for k in range(30)]
    more += [(k, "", "grade", "cy", "consensus", True, wide["bob"][k]) for k in differing[2:]]
    more += [(k, "", "grade", "di", "first", False, wide["model"][k]) for k in range(25)]
    agreement, pairs = measure(wide, more)[0], pairs_of(measure(wide, more)[0])
    assert agreement.readers == ["ann", "bob"]
    assert pairs["ann", "bob"].kappa.value == pytest.approx(kappa(wide, "ann", "bob"))
    assert pairs["ann", "ann, again"].kappa.value == pytest.approx(kappa(wide[:30], "ann", "bob"))
    labelled = wide.assign(label=wide["bob"].mask(wide.index.isin(differing[:2]), wide["ann"]))
    expected = kappa(labelled, "label", "model")
    assert pairs["the consensus", "model"].kappa.value == pytest.approx(expected)
    assert agreement.undecided == 2
    assert agreement.left_out == {"made with the model's answer in view": 25}


@pytest.mark.parametrize(
    ("model", "opening"),
    [(0.05, "The model is closer"), (0.6, "These knees do not show"), (2, "The model is further")],
)
def test_the_answer_claims_what_the_interval_allows(model, opening):
    assert measure(study(0, 200, noise=(0.6, 0.6), model=model))[0].answer.startswith(opening)


def test_one_reader_few_people_and_constant_grades_give_reasons_in_place_of_figures():
    wide = study(5, noise=(0.5, 0.5))
    for table, pair, reason in [
        (wide.drop(columns="bob"), ("ann", "model"), ""),
        (wide[:18], ("ann", "bob"), "fewer than 10 people"),
        (wide[:1], ("ann", "bob"), "fewer than 10 people"),
        (wide.assign(bob=2), ("ann", "bob"), "one class alone from bob"),
        (wide.assign(ann=0, bob=0, model=0), ("ann", "bob"), "one class alone from ann and bob"),
        (wide.assign(model=np.nan), ("ann", "bob"), ""),
    ]:
        agreement, _ = agreements = measure(table)
        assert pairs_of(agreement)[pair].why_no_kappa == reason
        assert (pairs_of(agreement)[pair].kappa is None) == bool(reason)
        assert "cannot be told" in agreement.answer
        assert "nan" not in agreement_page(agreements, "m") + agreement_csv(agreements)
    assert measure(wide.assign(model=0))[0].answer.startswith("The model is further")
    assert measure(wide[:0]) == []
    (agreement, _) = measure(wide[:0], [(0, "", "grade", "ann", "first", False, 1)])
    assert not agreement.pairs


def test_knees_that_name_no_person_count_by_themselves():
    assert measure(study(6).assign(person=""))[0].closeness.people == 80
    assert "on 80 knees of 40 people, its" in measure(study(6))[0].answer
    for person in ("", [f"unknown-{number}" for number in range(80)]):
        assert "on 80 knees, its" in measure(study(6).assign(person=person))[0].answer


def test_the_table_counts_people_only_if_all_are_named():
    wide = study(6)
    for person, people in [(wide["person"], {"40"}), (wide["person"].replace("0", ""), {""})]:
        text = io.StringIO(agreement_csv(measure(wide.assign(person=person))))
        assert set(pd.read_csv(text, dtype=str, keep_default_na=False)["people"]) == people


def test_exams_are_not_called_knees():
    wide = study(8, noise=(0.5, 0.5))
    wide.iloc[:, :3] //= 3
    for table in (wide, wide[:4]):
        agreements = measure(table, target=MRI_TARGETS["acl"], unit="exams")
        text = BeautifulSoup(agreement_page(agreements, "m"), "html.parser").section.text
        assert "Exams" in text
        assert "knees" not in (text + agreement_csv(agreements)).lower()


def test_a_plain_label_is_not_mixed_with_the_readings_of_a_named_target(tmp_path):
    target, truth = MRI_TARGETS["acl"], np.arange(20) % 2
    other = [Reading("", "", "label", 0, "ann"), Reading("", "", "label", 1, "bob")]
    torn = [[Reading("", "", "acl", int(n), who) for who in ("ann", "bob")] for n in truth]
    cases = pd.DataFrame({"person": list(map(str, range(20))), "truth": truth, "reason": ""})
    cases["readings"] = [as_cell(readings + other) for readings in torn]
    predictions = Predictions(cases, target.class_names, np.eye(2)[truth], truth)
    (agreement,) = write_agreement(tmp_path, [(target, predictions)], "exams")
    assert pairs_of(agreement)["ann", "bob"].kappa.value == pytest.approx(1)
    assert "who differ on 0." in reference_rule(cases, "acl")


def test_grades_outside_the_models_classes_are_left_out_and_counted():
    wide = study(7, noise=(0.5, 0.5)).assign(model=lambda wide: wide["model"] > 1)
    (agreement,) = measure(wide, target=Target("grade", {"KL-0": [0], "KL-2": [2]}))
    is_known = wide[["ann", "bob"]].isin([0, 2])
    assert len(pairs_of(agreement)["ann", "bob"].table) == is_known.all(axis=1).sum()
    assert agreement.left_out.total() == (~is_known).sum().sum()


@pytest.mark.parametrize(("people", "noise"), [(15, 0.25), (50, 0.6)])
def test_the_interval_of_the_difference_covers_the_truth(people, noise):
    """The model is drawn as a third reader is, so the true difference is 0."""
    covered = []
    for seed in range(200):
        wide = study(seed, people, (noise, noise), model=noise)
        grades, persons = wide[["ann", "bob", "model"]].to_numpy(int).T, wide["person"].to_numpy()
        both = [_closeness([a, b], model, persons) for a, b, model in (grades, (grades > 1) * 1)]
        covered.append([not c or c.difference.low <= 0 <= c.difference.high for c in both])
    assert (np.mean(covered, axis=0) >= 0.92).all()


def test_the_page_and_the_table_give_the_same_figures_and_keep_names_as_text():
    wide = study(8, noise=(0.5, 0.5)).rename(columns={"ann": "<b>ann", "bob": "=1+1"})
    wide.iloc[:, :3] //= 3
    (agreement,) = agreements = measure(wide, target=MRI_TARGETS["acl"])
    page = BeautifulSoup(agreement_page(agreements, "m"), "html.parser")
    table = pd.read_csv(io.StringIO(agreement_csv(agreements))).set_index(["comparison", "figure"])
    between = table.loc["between"]
    assert between.loc["kappa", "value"] == round(kappa(wide, "<b>ann", "=1+1"), 4)
    assert between.loc["kappa", "second"] == "'=1+1"
    assert str(agreement.pairs[0].kappa) in page.text
    assert not page.find("b")
    cells = [int(cell.text) for cell in page.select(".counts")[0].select("td") if cell.text]
    assert cells == between.loc["count", "value"].tolist()
    assert "shares their errors" in page.text
    assert agreement.answer in page.text
