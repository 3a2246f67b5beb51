"""Stands before every route: it limits the body, and turns away whoever is not logged in."""

import hmac
import re
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from askloop.accounts import User
from askloop.core import Askloop
from askloop.kb.read.formats import MB
from askloop.web.replies import refuse

COOKIE = "askloop_login"
UPLOAD = re.compile(r"/api/kbs/[^/]+/documents")
POLICY = (
    b"default-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def csrf_token(login: str) -> str:
    return hmac.new(login.encode(), b"csrf", "sha256").hexdigest()


class Guard:
    """A route is closed unless it is listed as open, and no body is read before that is settled."""

    def __init__(self, app: ASGIApp, askloop: Askloop, open_paths: set[str]) -> None:
        self._next = app
        self._askloop = askloop
        self._open = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, limits = Request(scope), self._askloop.settings.limits
        upload = UPLOAD.fullmatch(scope["path"])
        most = limits.file_mb * MB + 4096 if upload else limits.webhook_mb * MB
        too_large = HTTPException(413, f"Larger than limits.{'file_mb' if upload else 'webhook_mb'} allows.")
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise too_large
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        handler = self._next
        try:
            if scope["path"] not in self._open:
                request.state.user = await self._user(request)
            if int(request.headers.get("content-length", 0)) > most:
                raise too_large
            if "\0" in scope["path"] or b"\0" in unquote_to_bytes(scope["query_string"]):
                raise HTTPException(400, "The address holds a null character.")
        except OperationalError:
            handler = refuse(503, "The database cannot be used just now.")
        except HTTPException as error:
            is_page = request.method == "GET" and not scope["path"].startswith(
                ("/api/", "/metrics", "/openapi")
            )
            handler = (
                RedirectResponse("/login", 303)
                if error.status_code == 401 and is_page
                else refuse(error.status_code, error.detail)
            )
        await handler(scope, limited, with_headers)

    async def _user(self, request: Request) -> User:
        accounts, user = self._askloop.accounts, None
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            user = await accounts.identify(key.strip(), "key")
        elif (login := request.cookies.get(COOKIE)) and (user := await accounts.identify(login, "login")):
            given = request.headers.get("x-csrf-token", "")
            if request.method not in ("GET", "HEAD") and not hmac.compare_digest(
                given.encode(), csrf_token(login).encode()
            ):
                raise HTTPException(403, "The CSRF token is missing or wrong.")
        if not user:
            raise HTTPException(401, "Log in, or send an API key as a bearer token.")
        return user


async def _askloop(request: Request) -> Askloop:
    askloop: Askloop = request.app.state.askloop
    return askloop


async def _user(request: Request) -> User:
    user: User = request.state.user
    return user


App = Annotated[Askloop, Depends(_askloop)]
Caller = Annotated[User, Depends(_user)]


def needs(role: str) -> list[Any]:
    """A router's dependencies."""

    async def check(user: Caller) -> None:
        if not user.may_act_as(role):
            raise HTTPException(403, f"That needs the {role} role.")

    return [Depends(check), Depends(HTTPBearer(auto_error=False))]  # the second only documents the scheme
