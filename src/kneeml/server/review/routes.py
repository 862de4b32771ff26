"""The page's routes. A case is only ever named by its number in the worklist."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.runtime.case import MAX_FILE_BYTES
from kneeml.runtime.settings import TaskName
from kneeml.server.review import images
from kneeml.server.review.discovery import upload_place, uploaded_items
from kneeml.server.review.export import export_labels
from kneeml.server.review.grading import Change, OpenCase
from kneeml.server.review.guard import PAGE, guard
from kneeml.server.review.responses import case_response, summary_response
from kneeml.server.review.session import NotListed, Session
from kneeml.server.review.worklist import worklist


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A file's name need not be valid Unicode.


def _reader(request: Request, shown_as: str | None = None) -> str:
    """A tab can outlast a restart, and get the new cookie from another tab."""
    reader: str = request.state.reader
    if shown_as not in (None, reader):
        raise KneemlError(f"The reader is now {reader}. Load the page again.")
    return reader


Reader = Annotated[str, Depends(_reader)]
Batch = Annotated[str, Path(pattern="^[0-9a-f]{16}$")]


def create_app(session: Session, readers: Mapping[str, str]) -> FastAPI:
    """`readers` are by token. None can see or overwrite another's grades."""
    app, uploads = FastAPI(openapi_url=None, dependencies=[Depends(_reader)]), session.store.uploads
    guard(app, readers)

    @app.exception_handler(KneemlError)
    def refuse(_: Request, error: KneemlError) -> Response:
        return Json({"detail": str(error)}, 404 if isinstance(error, NotListed) else 400)

    @app.get("/api/start")
    def start(reader: Reader) -> Response:
        return Json({"reader": reader, "heat": images.CAN_EXPLAIN})

    @app.get("/api/worklist")
    def entries(reader: Reader, blind: bool = True) -> Response:
        return Json(worklist(session, reader, blind))

    @app.get("/api/summary")
    def summary(reader: Reader) -> Response:
        return Json(summary_response(session, reader))

    @app.get("/api/cases/{number}")
    def show(number: int, reader: Reader, blind: bool = True) -> Response:
        return Json(case_response(OpenCase(session, number, reader, blind)))

    @app.post("/api/cases/{number}")
    def decide(number: int, change: Change, reader: Reader, blind: bool = True) -> Response:
        (case := OpenCase(session, number, reader, blind)).decide(change)
        return Json(case_response(case))

    @app.get("/api/cases/{number}/images")
    def pixels(number: int) -> Response:
        planes = images.images_of(session.case(number), session.grader(number))
        return Response(images.as_bytes(planes), media_type="application/octet-stream")

    @app.get("/api/cases/{number}/heat")
    def heat_map(number: int, reader: Reader, knee: str = "", blind: bool = True) -> Response:
        case = OpenCase(session, number, reader, blind)
        asked = case.knees().get(knee)
        if not (asked and case.reveal(asked, answer := case.answer(asked, with_array=True))):
            raise NotListed("A heat map comes only with the model's answer.")
        heat, box = images.heat_of(case.grader, answer), case.scored.upright(asked.decision.box)
        planes = images.heat_over(session.case(number), case.grader, answer, heat, box)
        return Response(images.as_bytes(planes), media_type="application/octet-stream")

    @app.put("/api/uploads/{batch}", max_body_size=MAX_FILE_BYTES)
    async def upload(batch: Batch, name: str, request: Request) -> None:
        with replacing(upload_place(uploads / batch, name)) as draft, draft.open("wb") as file:
            draft.chmod(0o600)
            async for chunk in request.stream():
                file.write(chunk)

    @app.post("/api/uploads/{batch}")
    def add_uploads(batch: Batch) -> Response:
        items, notes = uploaded_items(uploads / batch, session.graders["mri"].views)
        return Json({"added": session.open(items), "notes": notes})

    @app.get("/api/export")
    def export(reader: Reader, task: TaskName = "xray") -> Response:
        table, note = export_labels(session, session.graders[task], reader)
        return Response(table, media_type="text/csv", headers={"X-Note": note})

    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app
