"""What the top of a page of grades says, and what its cards explain."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from kneeml.prediction.packages import STARTER, settings_of
from kneeml.prediction.reference import Reference
from kneeml.prediction.track_record import track_record
from kneeml.reporting.templates import write_html
from kneeml.runtime.bundle import BUNDLE

MEASURED = {"cases": 2, "kappa": 0.81, "kappa_low": 0.7, "kappa_high": 0.9}


def package(folder, reference, **settings):
    (folder / BUNDLE).mkdir(parents=True)
    replace(settings_of(STARTER), **settings).save(folder / BUNDLE)
    reference.save(folder / BUNDLE)
    return folder


@pytest.mark.parametrize(
    ("held_out", "measured", "stated"),
    [
        ("", MEASURED, "validated on 2 knees from the source of its training data, which also"),
        ("abc", MEASURED, "adapted on 3 local knees. In cross-validation on 2 of them, its quad"),
        ("abc", {}, "cross-validated on 3 knees."),
        ("", {}, "helped to choose it. That does not show"),
    ],
)
def test_it_states_what_the_bundle_records(tmp_path, held_out, measured, stated):
    reference = Reference({"a": 1, "b": 1}, {}, dict.fromkeys(held_out, ()), measured)
    text = track_record(package(tmp_path, reference))
    assert stated in text
    assert ("kappa over KL-0 to KL-4 was 0.810 (0.700 to 0.900)" in text) == bool(measured)


def test_a_model_of_phantoms_claims_no_figure(tmp_path):
    text = track_record(package(tmp_path, Reference({}, {}, {}, MEASURED), phantom=True))
    assert text.endswith("nothing about real knees.")


def test_a_copy_of_the_starter_is_known_and_images_are_compared_with_its_own(tmp_path):
    shutil.copytree(STARTER, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("*.safe*"))
    own = pd.DataFrame(Reference.load(copy).traits)
    darker = own.assign(brightness=own["brightness"] / 2).to_dict("records")
    assert "graded too high" in track_record(copy)
    assert "no clear difference" in track_record(copy, own.to_dict("records"))
    assert "differ in brightness from" in track_record(copy, darker)
    assert "too few images" in track_record(copy, darker[:5])


def test_a_card_says_why_its_grade_is_not_the_likeliest_and_repeats_no_common_warning(tmp_path):
    knee = {"source": "a", "person": "", "visit_date": "", "accession": "", "picture": None}
    knee |= {"reason": "", "jsw_medial_ratio": None, "jsw_lateral_ratio": None}
    knee |= {"bars": {"KL-0": 0.4, "KL-1": 0.3, "KL-2": 0.3}, "cautions": ["common", "rare"]}
    for called in ("KL-0", "KL-1"):
        card = {"film": None, "knees": [knee | {"prediction": called}]}
        context = {"card": card, "settings": settings_of(STARTER), "common": {"common": 9}}
        write_html(tmp_path / "a.html", "gallery_card.html", **context)
        page = (tmp_path / "a.html").read_text()
        assert ("KL-0 is likelier, but KL-1 is the median" in page) == (called == "KL-1")
        assert ("Rare." in page, "Common." in page, "†" in page) == (True, False, True)
