"""The shape of every JSON reply, and the types that requests share."""

from typing import Annotated, Any

from fastapi import Path, Query
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel
from pydantic_core import to_jsonable_python

from askloop.accounts import Throttled
from askloop.config.errors import AskloopError, Conflict, NotFound, Outage
from askloop.kb.library import LARGEST_ID
from askloop.kb.text import clean

STATUSES = {NotFound: 404, Conflict: 409, Throttled: 429, Outage: 503}

Text = Annotated[str, AfterValidator(clean)]
Id = Annotated[int, Path(ge=1, le=LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_ID)]


class Envelope(BaseModel):
    code: int  # the HTTP status
    message: str
    data: Any


def ok(data: object = None) -> JSONResponse:
    return JSONResponse({"code": 200, "message": "ok", "data": _with_text_ids(to_jsonable_python(data))})


def refuse(status: int, message: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"code": status, "message": clean(message), "data": None}, status, headers)


def status_of(error: AskloopError) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400)


def _with_text_ids(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_text_ids(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_text_ids(item) for item in value]
    return (
        str(value)
        if isinstance(value, int) and (key in ("id", "passage", "case") or key.endswith("_id"))
        else value
    )
