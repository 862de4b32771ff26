import asyncio
import json
from threading import Event

import pytest

from kneeml.serving.guard import TIMEOUT, BadRequest, Guard, checked_rows

COLUMNS = ["image", "side", "source"]
ROWS = [{"image": "AA==", "source": 7}, {"image": "AQ==", "source": 8.5}]


def checked(request):
    return checked_rows(json.dumps(request).encode(), False, COLUMNS)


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
    assert checked(form) == [{"image": "AA==", "source": "7"}, {"image": "AQ==", "source": "8.5"}]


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
            checked_rows(body, is_csv, COLUMNS)
        assert raised.value.status == status
        assert words in raised.value.message
        assert "secret" not in raised.value.message


@pytest.mark.parametrize(
    ("body", "is_csv"),
    [
        (b"image,image\nAA==,AQ==\n", True),
        (b"image\nAA==,L\n", True),
        (b"", True),
        (b'{"inputs": [{"image": "AA=="}], "instances": [{"image": "AQ=="}]}', False),
        (b'{"dataframe_split": {"columns": ["image"], "data": [["AA==", "L"]]}}', False),
    ],
)
def test_no_cell_is_passed_over(body, is_csv):
    with pytest.raises(BadRequest) as raised:
        checked_rows(body, is_csv, COLUMNS)
    assert raised.value.status == 400


def test_text_in_csv_stays_text_and_a_short_row_ends_in_blanks():
    rows = checked_rows(b"source,image,side\r\nNA,AA==\r\n\r\n", True, COLUMNS)
    assert rows == [{"source": "NA", "image": "AA==", "side": ""}]


def test_mlflows_time_limit_holds(monkeypatch):
    monkeypatch.setenv(TIMEOUT, "0")
    headers, sent, replied = [(b"content-type", b"text/csv")], [], Event()

    async def receive():
        return {"body": b"image\nAA==\n"}

    async def send(message):
        sent.append(message)
        replied.set()

    guard = Guard(None, COLUMNS, lambda rows: replied.wait() and rows)
    asyncio.run(
        guard({"method": "POST", "path": "/invocations", "headers": headers}, receive, send)
    )
    assert sent[0]["status"] == 504
    assert TIMEOUT in json.loads(sent[1]["body"])["message"]
