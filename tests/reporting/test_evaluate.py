"""`evaluate` and `compare` with the starter, on drawn knees that name nobody."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from kneeml.data.exclusions import leave_out
from kneeml.data.manifest import read_csv
from kneeml.registry.runs import without_patients
from kneeml.reporting import evaluate, insight
from kneeml.reporting.external_set import TRAINED_ON, _why_no_figures
from tests.films import as_dicom, film
from tests.helpers import crop, save
from tests.stages import command

COUNT = 10


def table(folder, name, header="", cell=""):
    rows = [f"knee{number}.png,{number % 5},MARKER{cell}" for number in range(COUNT)]
    return save(folder / "set" / name, "\n".join([f"path,KL,scanner{header}", *rows]))


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    for number in range(COUNT):
        save(folder / f"set/knee{number}.png", crop(number, number % 5))
    return folder


@pytest.fixture(scope="module")
def screen(here):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(insight, "FEWEST", 5)
        patch.setattr(evaluate, "FEWEST", 2)
        patch.setattr(insight, "ERRORS_SHOWN", 1)
        return command(here, "evaluate", "starter", table(here, "labels.csv"))


@pytest.fixture(scope="module")
def page(here, screen):
    return re.sub(r'base64,[^"]*', "", (here / "evaluation/report.html").read_text())


def test_each_figure_names_its_endpoint_and_a_table_keeps_to_one(here, screen, page):
    rows = pd.read_csv(here / "evaluation/predictions.csv")
    area = roc_auc_score(rows["truth"] >= "KL-2", rows["kl2_or_worse"])
    assert re.search(rf"AUC for KL-2 or worse +{area:.3f}", screen)
    assert not re.search(r"(AUC|Accuracy|Sensitivity|PPV)( +\d|</th>|<small>)", screen + page)
    for block in [*screen.split("\n\n"), *re.findall("<table.*?</table>", page, re.DOTALL)]:
        assert not ("for KL-2 or worse" in block and "over KL-0 to KL-4" in block)
    grades = [rows[name].str[-1].astype(int) for name in ("truth", "prediction")]
    kappa = cohen_kappa_score(*grades, labels=range(5), weights="quadratic")
    subgroups = re.findall(r"scanner MARKER</th><td>10</td><td>([-\d.]+)", page)
    assert subgroups == [f"{kappa:.3f}", f"{area:.3f}"]
    brief = re.search('class="brief">(.*?)</p>', page)[1]
    assert brief.count(". ") == 2
    assert f"kappa of {kappa:.3f}" in brief
    assert f"in grades, was {(grades[1] - grades[0]).mean():.3f}" in brief
    assert "Probability of KL-2 or worse" in (here / "evaluation/calibration.svg").read_text()
    assert re.search(r"called (KL-\d) \(probability of \1: 0", page)
    assert rows["class_of_probability"].equals(rows["prediction"])


def test_cases_that_name_nobody_are_not_called_people(here, page):
    assert json.loads((here / "evaluation/metrics.json").read_text())["people"] is None
    for name in ("predictions", "manifest"):
        assert set(read_csv(here / f"evaluation/{name}.csv")["person"]) == {""}
    assert "people" not in page
    assert "10 of these cases name no person" in page


def test_headers_give_the_patients_age_and_sex_and_each_warning_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(insight, "FEWEST", 3)
    monkeypatch.setattr(evaluate, "FEWEST", 1)
    monkeypatch.setattr(insight, "ERRORS_SHOWN", 0)
    ages = [{"PatientAge": "050Y"}, {"PatientBirthDate": "19500601", "StudyDate": "20200531"}]
    blanked = {"PatientAge": "000Y", "PatientBirthDate": "19000101", "StudyDate": "20050601"}
    for number, age in enumerate([*ages, blanked]):
        pixels = crop(number, 2 * number)
        data = as_dicom(
            pixels if number else 255 - pixels, PatientID=f"p{number}", PatientSex="F", **age
        )
        save(tmp_path / f"set/{2 * number}/{number}.dcm", data)
    screen = command(tmp_path, "evaluate", "starter", "set")
    page = (tmp_path / "evaluation/report.html").read_text()
    assert "1 of the 3 knees got this warning: a photographic negative" in screen
    facts = ["3 patients", "59.5 ± 13.4 (50 to 69), not given for 1", "3 female (100%)"]
    assert [fact for fact in facts if fact not in page] == []
    assert [fact for fact in facts[1:] if fact in without_patients(page)] == []


def test_all_that_can_tell_of_a_patient_is_marked(here, page):
    telling = ("MARKER", "labels.csv", "image/jpeg", "Line ")
    assert all(text in page for text in telling)
    marked = r"<(section|span|p|div)\b[^>]* data-patient>.*?</\1>"
    rest = re.sub(marked, "", page, flags=re.DOTALL)
    plots = "".join(path.read_text() for path in here.glob("evaluation/*.svg"))
    assert [text for text in (*telling, "knee0", "image/png") if text in rest + plots] == []


def test_the_page_says_that_it_samples_and_that_no_answer_is_confident(page):
    assert "a random sample of 5 of the 10 cases" in page
    assert "None of these answers is marked confident" in page
    assert "those not marked confident" not in page


def test_steadiness_is_on_the_screen_in_the_page_and_in_the_metrics(here, screen, page):
    metrics = json.loads((here / "evaluation/metrics.json").read_text())
    share = "{:.3f} ({:.3f} to {:.3f})".format(
        *(metrics[f"changed_when_jpeg{end}"] for end in ("", "_low", "_high"))
    )
    assert re.search(f"Saved as JPEG 50 +{re.escape(share)}", screen)
    assert f"Saved as JPEG 50</th><td>{share}" in page
    assert all("2 of the 10 cases" in text for text in (screen, page))


def test_a_comparison_gives_each_endpoint_by_itself(here):
    labels = table(here, "labels.csv")
    screen = command(here, "compare", "starter", "starter", labels, "--own-ids")
    assert screen.count("A - B") == 2
    titles = read_csv(here / "comparison/differences.csv").set_index("figure")["title"]
    assert titles["auc"] == "Mean AUC over KL-0 to KL-4"
    assert titles["auc_positive"] == "AUC for KL-2 or worse"
    assert "a_class_of_probability" in read_csv(here / "comparison/disagreements.csv")
    assert "Give a PATH" in command(
        here, "compare", "starter", "starter", "--own-ids", succeeds=False
    )


def test_two_knees_with_one_label_count_in_no_figure_until_the_side_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(insight, "FEWEST", 3)
    monkeypatch.setattr(evaluate, "FEWEST", 1)
    monkeypatch.setattr(insight, "ERRORS_SHOWN", 0)
    rows = ["path,Reader 1 KL,Reader 2 KL,side", "both.png,4,4,", "sided.png,0,1,R"]
    for number, name in enumerate(["both.png", "sided.png"]):
        save(tmp_path / "set" / name, film(seed=number)[0])
    for grade in (0, 4):
        save(tmp_path / f"set/{grade}.png", crop(grade, grade))
        rows.append(f"{grade}.png,{grade},{grade},")
    labels = save(tmp_path / "set/labels.csv", "\n".join(rows))
    for words in (["evaluate", "starter"], ["compare", "starter", "starter"]):
        screen = command(tmp_path, *words, labels)
        assert "3 knees" in screen
        assert "two knees and one label that could be either's: 1. To use them" in screen
    answers = read_csv(tmp_path / "evaluation/predictions.csv")
    refused = answers.loc[answers["status"] == "refused", ["prediction", "expected_grade", "side"]]
    assert refused.to_numpy().tolist() == [["", "", ""]]
    agreement = read_csv(tmp_path / "evaluation/agreement.csv").set_index(["comparison", "figure"])
    same = agreement.loc["between"].loc["same_class", ["cases", "value"]]
    assert same.to_numpy().tolist() == [["3", "0.6667"], ["3", "1.0"]]
    page = (tmp_path / "evaluation/report.html").read_text(encoding="utf-8")
    assert "reader 1 and reader 2" in page
    assert "3 cases have readings by several readers, who differ on 1. For 1 with no" in page


def test_labels_that_are_not_blind_are_named_as_the_cause(here):
    labels = table(here, "seen.csv", ",blind", ",no")
    message = command(here, "evaluate", "starter", labels, "-o", "none", succeeds=False)
    assert re.match("10 of the 10 labelled cases in .* were graded with the model's", message)


@pytest.mark.parametrize(
    ("truth", "seen", "start"),
    [
        ([0, 1], [1, 1], "2 of the 2 labelled cases in x overlap with the model's own data"),
        ([0, 1], [0, 1], "1 of the 2 labelled cases in x overlap with the model's own data"),
        ([0, 0], [0, 1], "x has no usable case of KL-2."),
    ],
)
def test_the_models_own_cases_are_named_as_the_cause_where_they_are(truth, seen, start):
    manifest = pd.DataFrame({"truth": truth, "reason": "", "reason_code": ""})
    leave_out(manifest, np.array(seen, bool), TRAINED_ON)
    assert _why_no_figures(manifest, "x", ["KL-0", "KL-2"]).startswith(start)
