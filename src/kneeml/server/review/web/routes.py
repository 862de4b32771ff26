"""The page's routes. A case is only ever named by its number in the worklist."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.runtime.settings import TaskName
from kneeml.runtime.xray.geometry import parse_box
from kneeml.server.review.export import export_labels
from kneeml.server.review.heat import CAN_EXPLAIN, Heat
from kneeml.server.review.images import Planes, as_bytes, heat_over, images_of
from kneeml.server.review.records import Scored
from kneeml.server.review.session import NotListed, Session
from kneeml.server.review.uploads import upload_place, uploaded_items
from kneeml.server.review.web.access import RequireToken
from kneeml.server.review.web.guard import Guard
from kneeml.server.review.web.responses import case_response, summary_response


class Change(BaseModel):
    """What is left out stays as it was."""

    model_config = ConfigDict(extra="forbid")
    content: str
    knee: str
    label: Annotated[int, Field(ge=0)] | None = None
    side: Literal["L", "R", ""] = ""
    box: list[float] = []
    """In the upright film's pixels. An empty box or side restores the model's."""
    dropped: bool = False


class Text(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A file's name need not be valid Unicode.


def create_app(session: Session, reader: str, token: str) -> FastAPI:
    """It serves one reader, so no other's grades can be seen or overwritten."""

    def check_reader(shown_as: str = reader) -> None:
        """A tab can outlast a restart, and get the new cookie from another tab."""
        if shown_as != reader:
            raise KneemlError(f"The reader is now {reader}. Load the page again.")

    app = FastAPI(
        openapi_url=None, default_response_class=Text, dependencies=[Depends(check_reader)]
    )
    app.add_middleware(RequireToken, token=token)
    app.add_middleware(Guard)
    heat = Heat()

    @app.exception_handler(KneemlError)
    def refuse(_: Request, error: KneemlError) -> Response:
        return Text({"detail": str(error)}, 404 if isinstance(error, NotListed) else 400)

    @app.exception_handler(RequestValidationError)
    def misread(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return Text({"detail": f"{first['loc'][-1]}: {first['msg']}."}, 422)

    @app.get("/api/start")
    def start() -> Response:
        return Text({"reader": reader, "heat": CAN_EXPLAIN})

    @app.get("/api/worklist")
    def worklist(blind: bool = True) -> Response:
        return Text([vars(entry) for entry in session.worklist(reader, blind)])

    @app.get("/api/summary")
    def summary() -> Response:
        return Text(summary_response(session, reader))

    @app.get("/api/cases/{number}")
    def case(number: int, blind: bool = True) -> Response:
        return Text(case_response(session, number, reader, blind))

    @app.post("/api/cases/{number}")
    def decide(number: int, change: Change, blind: bool = True) -> Response:
        scored = session.scored(number)
        session.decide(
            number, scored, change.knee, reader, **_checked(session, number, scored, change)
        )
        return Text(case_response(session, number, reader, blind))

    @app.get("/api/cases/{number}/images")
    def images(number: int) -> Response:
        return _pixels(images_of(session.case(number), session.grader(number)))

    @app.get("/api/cases/{number}/heat")
    def heat_map(number: int, knee: str = "", blind: bool = True) -> Response:
        scored, grader = session.scored(number), session.grader(number)
        asked = session.knees(number, scored, reader).get(knee)
        answer = session.answer(number, asked, with_array=True) if asked else None
        if not (asked and answer and session.reveal(asked, answer, blind)):
            raise NotListed("A heat map comes only with the model's answer.")
        box = scored.upright(asked.decision.box)
        return _pixels(
            heat_over(session.case(number), grader, answer, heat.of(grader, answer), box)
        )

    @app.put("/api/uploads/{batch}")
    async def upload(batch: str, name: str, request: Request) -> None:
        place = upload_place(session.store.uploads, batch, name)
        with replacing(place) as draft, draft.open("wb") as file:
            draft.chmod(0o600)
            async for chunk in request.stream():
                file.write(chunk)

    @app.post("/api/uploads/{batch}")
    def add_uploads(batch: str) -> Response:
        items, notes = uploaded_items(session.store.uploads, batch, session.graders["mri"].views)
        return Text({"added": session.open(items), "notes": notes})

    @app.get("/api/export")
    def export(task: TaskName = "xray") -> Response:
        table, note = export_labels(session.workspace, session.store, session.graders[task], reader)
        return Response(table, media_type="text/csv", headers={"X-Note": note})

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _checked(session: Session, number: int, scored: Scored, change: Change) -> dict[str, Any]:
    changes = change.model_dump(exclude_unset=True, exclude={"content", "knee"})
    if change.content != scored.content:
        raise KneemlError("This case's file has changed since it was shown. Open it again.")
    if (change.label or 0) >= len(choices := session.grader(number).choices):
        raise KneemlError(f"The labels go from 0 to {len(choices) - 1}.")
    if changes.keys() & {"side", "box"} and not scored.shape:
        raise KneemlError("Only a film that can be shown has a side or a box to correct.")
    if "box" in changes:
        edges = list(map(str, change.box))
        changes["box"] = scored.as_stored(parse_box(edges)) if edges else ()
    return changes


def _pixels(planes: list[Planes]) -> Response:
    parts = as_bytes(planes)
    headers = {"Content-Length": str(sum(map(len, parts)))}
    return StreamingResponse(iter(parts), headers=headers, media_type="application/octet-stream")
