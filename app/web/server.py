"""The HTTP server: health checks and webhooks, which are open, and the API and console, which are not."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from sqlalchemy.exc import DBAPIError, OperationalError
from starlette.exceptions import HTTPException

from askloop.bots import adapter
from askloop.bots.hub import Hub
from askloop.bots.pace import Pace
from askloop.config.errors import AskloopError
from askloop.core import Askloop
from askloop.store.state import revisions
from askloop.web import chat_api, console, login, metrics, rest
from askloop.web.guard import Guard
from askloop.web.pages import language_of, page
from askloop.web.replies import refuse, status_of

log = logging.getLogger(__name__)


class Server:
    def __init__(self, app: Askloop, hub: Hub) -> None:
        self._app = app
        self.ready = False  # the model and the indexes are loaded
        self.api = api = FastAPI(title="askloop", version=version("askloop"), docs_url=None, redoc_url=None)
        api.state.askloop, api.state.pace = app, Pace(app.settings.limits.questions_per_minute)
        unguarded = {"/healthz": self._alive, "/readyz": self._ready}
        for path, route in unguarded.items():
            api.add_api_route(path, route, include_in_schema=False)
        for name, inbox in hub.inboxes.items():
            api.add_route(
                f"/{name}", partial(_webhook, inbox.adapter), methods=["GET", "POST"], include_in_schema=False
            )
        for router in (login.router, chat_api.router, *rest.ROUTERS, metrics.router, *console.ROUTERS):
            api.include_router(router)
        for kind in (AskloopError, HTTPException, RequestValidationError, OperationalError):
            api.add_exception_handler(kind, _refusal)
        open_paths = {*unguarded, *login.OPEN, *(f"/{name}" for name in hub.inboxes)}
        api.add_middleware(Guard, askloop=app, open_paths=open_paths)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        host, port = self._app.settings.http.host, self._app.settings.http.port
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise AskloopError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Change http.port."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # No access log: a URL may hold a one-time token.
        config = uvicorn.Config(
            self.api,
            log_config=None,
            access_log=False,
            http="h11",  # httptools, if installed, would read headers of any size
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        server = _Uvicorn(config)
        serving = asyncio.create_task(server.serve([listener]))
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Listening on %s", address)
        if token := await self._app.accounts.setup_token():
            # Printed, not logged: logs are shipped to places that secrets should not reach.
            print(f"No admin exists yet. Create one at {address}/setup?token={token}", flush=True)
        try:
            yield
        finally:
            self.ready, server.should_exit = False, True
            await serving

    async def _alive(self) -> Response:
        return PlainTextResponse("ok")

    async def _ready(self) -> Response:
        try:
            await asyncio.to_thread(revisions, self._app.db)
        except DBAPIError:
            return PlainTextResponse("the database is away", 503)
        return (
            PlainTextResponse("ok")
            if self.ready
            else PlainTextResponse("the model or index is not ready", 503)
        )


async def _webhook(platform: adapter.Adapter[Any], request: Request) -> Response:
    try:
        reply = await platform.webhook(
            adapter.Request(request.method, request.query_params, request.headers, await request.body())
        )
    except (adapter.Retry, AskloopError) as error:
        log.warning("A webhook must be delivered again: %s", error)
        reply = adapter.Response(503)
    return Response(reply.body, reply.status, media_type=reply.media_type)


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, AskloopError):
        status, message = status_of(error), error.say(language_of(request))
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = (
            400,
            "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors()),
        )
    else:
        log.error("The database failed: %s", str(error).partition("\n")[0])
        status, message = 503, "The database cannot be used just now."
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/api/"):
        return page(request, "error", status, status_code=status, message=message)
    return refuse(status, message)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops the whole service, not this server alone
