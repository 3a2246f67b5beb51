"""The HTTP server: health checks and webhooks, which are open, and the API and console, which are not."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.exc import DBAPIError

from askloop.bots import adapter
from askloop.bots.hub import Hub
from askloop.config.errors import AskloopError
from askloop.core import Askloop
from askloop.store.state import revisions

log = logging.getLogger(__name__)


class Server:
    def __init__(self, app: Askloop, hub: Hub) -> None:
        self._app = app
        self._hub = hub
        self.ready = False  # the model and the indexes are loaded
        self.api = FastAPI(title="askloop", docs_url=None, redoc_url=None, openapi_url=None)
        self.api.add_api_route("/healthz", self._alive, include_in_schema=False)
        self.api.add_api_route("/readyz", self._ready, include_in_schema=False)
        for name in hub.inboxes:
            self.api.add_api_route(
                f"/{name}", self._webhook, methods=["GET", "POST"], include_in_schema=False
            )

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

    async def _webhook(self, request: Request) -> Response:
        platform = self._hub.inboxes[request.url.path.rpartition("/")[2]].adapter
        try:
            reply = await platform.webhook(
                adapter.Request(request.method, request.query_params, request.headers, await request.body())
            )
        except (adapter.Retry, AskloopError) as error:
            log.warning("A webhook must be delivered again: %s", error)
            reply = adapter.Response(503)
        return Response(reply.body, reply.status, media_type=reply.media_type)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops the whole service, not this server alone
