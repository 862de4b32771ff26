"""The page's routes. A case is only ever named by its id in the worklist of the link's seat."""

import json
import mimetypes
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from kneeml.data.manifest import to_csv
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.runtime.case import MAX_FILE_BYTES
from kneeml.runtime.settings import TaskName
from kneeml.server.review import images
from kneeml.server.review.discovery import upload_place, uploaded_items
from kneeml.server.review.export import agreements_in, label_table, page_of
from kneeml.server.review.grading import Change
from kneeml.server.review.guard import PAGE, guard
from kneeml.server.review.responses import case_response, summary_response
from kneeml.server.review.seats import ConsensusSeat, Seat
from kneeml.server.review.session import NotListed, Session

API = "/{folder}/api"
_NO_SCRIPT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A file's name need not be valid Unicode.


async def _seat(request: Request) -> Seat:
    seat: Seat = request.state.seat
    return seat


AnySeat = Annotated[Seat, Depends(_seat)]


async def _alone(seat: AnySeat) -> None:
    if seat.mode != "alone":
        raise NotListed("A study's cases are those that its command names.")


async def _consensus(seat: AnySeat) -> ConsensusSeat:
    if not isinstance(seat, ConsensusSeat):
        raise NotListed("Only a study's consensus link opens this.")
    return seat


Consensus = Annotated[ConsensusSeat, Depends(_consensus)]
Case = Annotated[int, Path(ge=0, lt=2**31)]
Batch = Annotated[str, Path(pattern="^[0-9a-f]{16}$")]


def create_app(session: Session, seats: Mapping[str, Seat]) -> FastAPI:
    """`seats` are by token. No reader can see or overwrite another's grades."""
    app, uploads, alone = FastAPI(openapi_url=None), session.store.uploads, [Depends(_alone)]
    guard(app, seats)

    @app.exception_handler(KneemlError)
    def refuse(_: Request, error: KneemlError) -> Response:
        return Json({"detail": str(error)}, 404 if isinstance(error, NotListed) else 400)

    @app.get(API + "/start")
    def start(seat: AnySeat) -> Response:
        return Json({"reader": seat.reader, "mode": seat.mode, "heat": images.CAN_EXPLAIN})

    @app.get(API + "/worklist")
    def entries(seat: AnySeat, blind: bool = True) -> Response:
        return Json(seat.worklist(blind))

    @app.get(API + "/cases/{case}")
    def show(case: Case, seat: AnySeat, blind: bool = True) -> Response:
        return Json(case_response(seat.open(case, blind)))

    @app.post(API + "/cases/{case}")
    def decide(case: Case, change: Change, seat: AnySeat, blind: bool = True) -> Response:
        return Json(case_response(seat.decide(case, change, blind)))

    @app.post(API + "/undo")
    def undo(seat: AnySeat, blind: bool = True) -> Response:
        case, knee = seat.undo(blind)
        return Json({"case": case_response(case), "knee": knee})

    @app.get(API + "/cases/{case}/images")
    def pixels(case: Case, seat: AnySeat) -> Response:
        number = seat.number(case)
        planes = images.images_of(session.case(number), session.grader(number))
        return Response(images.as_bytes(planes), media_type="application/octet-stream")

    @app.get(API + "/cases/{case}/heat")
    def heat_map(case: Case, seat: AnySeat, knee: str = "", blind: bool = True) -> Response:
        opened = seat.open(case, blind)
        asked = opened.knees().get(knee)
        if not (asked and opened.reveal(asked, answer := opened.answer(asked, with_array=True))):
            raise NotListed("A heat map comes only with the model's answer.")
        heat, box = images.heat_of(opened.grader, answer), opened.scored.upright(asked.decision.box)
        planes = images.heat_over(session.case(opened.number), opened.grader, answer, heat, box)
        return Response(images.as_bytes(planes), media_type="application/octet-stream")

    @app.delete(API + "/cases/{case}", dependencies=alone)
    def remove(case: Case) -> None:
        with session.deciding:
            session.remove(case)

    @app.put(API + "/uploads/{batch}", dependencies=alone, max_body_size=MAX_FILE_BYTES)
    async def upload(batch: Batch, name: str, request: Request) -> None:
        with replacing(upload_place(uploads / batch, name)) as draft, draft.open("wb") as file:
            draft.chmod(0o600)
            async for chunk in request.stream():
                file.write(chunk)

    @app.post(API + "/uploads/{batch}", dependencies=alone)
    def add_uploads(batch: Batch) -> Response:
        items, notes = uploaded_items(uploads / batch, session.graders["mri"].views)
        added, again = session.add_uploads(items)
        return Json({"added": added, "again": again, "notes": notes})

    @app.get(API + "/progress")
    def progress(seat: Consensus) -> Response:
        return Json(seat.progress())

    @app.post(API + "/close")
    def close_reading(seat: Consensus) -> None:
        seat.close_reading()

    @app.get(API + "/summary")
    def summary(seat: AnySeat) -> Response:
        return Json(summary_response(seat))

    @app.get(API + "/export")
    def export(seat: AnySeat, task: TaskName = "xray") -> Response:
        table, note = label_table(seat.readings(task), session.graders[task])
        return Response(to_csv(table), media_type="text/csv", headers={"X-Note": note})

    @app.get(API + "/agreement")
    def agreement(seat: AnySeat, task: TaskName = "xray") -> Response:
        table, _ = label_table(seat.readings(task), grader := session.graders[task])
        page = page_of(agreements_in(table, grader), grader)
        return HTMLResponse(page, headers={"Content-Security-Policy": _NO_SCRIPT})

    # Windows's registry can call them plain text, which a browser would not run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/{folder}", StaticFiles(directory=PAGE, html=True))
    return app
