import pickle
import re
from pathlib import Path

import numpy as np

import kneeml.runtime
from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.runtime.case import Case
from kneeml.runtime.errors import Notice, Refusal
from kneeml.server.review.records import Scored
from tests.films import as_dicom
from tests.helpers import crop

MANUAL = Path(__file__).parents[2] / "docs/reference/answers.md"


def test_answers_carry_codes_and_rows_only_words():
    predictor = load_predictor(STARTER)
    noise = np.random.default_rng(0).integers(0, 255, (224, 224), np.uint8)
    files = {
        "bad_input": b"text",
        "irrelevant": as_dicom(crop(), Modality="CT"),
        "no_knee": as_dicom(noise),
        "minor": as_dicom(crop(), PatientAge="012Y"),
    }
    for code, file in files.items():
        (answer,) = predictor.predict(Case({"image": file}))
        assert answer.codes == pickle.loads(pickle.dumps(answer)).codes == {code}
        assert [type(cell) for cell in answer.row(["reason", "warnings"]).values()] == [str, str]
        (stored,) = Scored.from_json(Scored("", "", [answer]).to_json()).answers
        assert (stored.reason, *stored.warnings) == (answer.reason, *answer.warnings)
        assert stored.codes == {""}


def test_a_refusal_keeps_its_code_and_its_cause_between_processes():
    refusal = pickle.loads(pickle.dumps(Refusal(Notice("metal", "one; two"), "mend it")))
    assert str(refusal) == refusal.reason == "one; two; mend it"
    assert (refusal.cause, refusal.reason.code) == ("one; two", "metal")


def test_the_manual_lists_every_code_and_no_other():
    source = "".join(
        path.read_text() for path in Path(kneeml.runtime.__file__).parent.rglob("*.py")
    )
    table = MANUAL.read_text().partition("| Of | Codes |")[2].partition("\n\n")[0]
    codes = re.findall(r'(?:Notice\(\s*|  code = )"(\w+)"', source)
    assert set(codes) == set(re.findall(r"`(\w+)`", table))
