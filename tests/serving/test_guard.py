import json

import pytest

from kneeml.serving.guard import BadRequest, checked_body

COLUMNS = ["image", "side", "source"]
ROWS = [{"image": "AA==", "source": 7}, {"image": "AQ==", "source": 8.5}]


def checked(request):
    return checked_body(json.dumps(request).encode(), False, COLUMNS)


@pytest.mark.parametrize(
    "form",
    [
        {"dataframe_records": ROWS},
        {"instances": ROWS},
        {"inputs": {"image": ["AA==", "AQ=="], "source": [7, 8.5]}},
        {"dataframe_split": {"columns": ["image", "source"], "data": [["AA==", 7], ["AQ==", 8.5]]}},
    ],
)
def test_in_every_form_a_number_as_source_becomes_its_text(form):
    rows = json.loads(checked(form))["dataframe_records"]
    assert rows == [{"image": "AA==", "source": "7"}, {"image": "AQ==", "source": "8.5"}]


@pytest.mark.parametrize(
    ("rows", "status", "words"),
    [
        ([{"Image": "x"}], 400, "`image` in lower case"),
        ([{"image": "x", "Side ": "L"}], 400, "`side` in lower case"),
        ([{"secret": "x"}], 400, "reads: image, side, source"),
        ([{"image": "x"}] * 1001, 413, "at most 1000 rows"),
    ],
)
def test_what_mlflow_would_drop_is_refused_by_its_cause(rows, status, words):
    as_csv = "\n".join([",".join(rows[0]), *(",".join(row.values()) for row in rows)]).encode()
    for body, is_csv in ((json.dumps({"dataframe_records": rows}).encode(), False), (as_csv, True)):
        with pytest.raises(BadRequest) as raised:
            checked_body(body, is_csv, COLUMNS)
        assert raised.value.status == status
        assert words in raised.value.message
        assert "secret" not in raised.value.message
