"""The connection to Weaviate: it moves to another node when one dies, and gives up quickly when all have."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import weaviate
from weaviate.classes.init import AdditionalConfig, Auth, Timeout
from weaviate.embedded import EmbeddedOptions
from weaviate.exceptions import WeaviateBaseError, WeaviateStartUpError

from askloop.config.errors import Outage
from askloop.config.settings import Weaviate, revealed

log = logging.getLogger(__name__)

T = TypeVar("T")

PAUSE_SECONDS = 1  # after every node has failed, before they are tried again
_CONFIG = AdditionalConfig(timeout=Timeout(init=2, query=10, insert=120))


class Cluster:
    def __init__(self, settings: Weaviate, folder: Path) -> None:
        self.replication = settings.replication
        self._settings = settings
        self._folder = folder
        self._client: weaviate.WeaviateClient | None = None
        self._node = 0
        self._failure = (0.0, "")
        self._connecting = threading.Lock()

    def call(self, work: Callable[[weaviate.WeaviateClient], T], seconds: float = 10) -> T:
        """`work` must be safe to repeat. Blocks."""
        when, cause = self._failure
        for _ in range(len(self._settings.url) + 1) if time.monotonic() - when > PAUSE_SECONDS else ():
            client = None
            try:
                client = self._connected()
                return _watched(client, work, seconds)
            except (WeaviateBaseError, OSError) as error:
                cause = _cause(error)
                if client is None or not _is_live(client):
                    self._leave(client)
                when = time.monotonic()
        self._failure = when, cause
        raise Outage(f"Weaviate cannot be used: {cause}")

    def close(self) -> None:
        self._leave(self._client)

    def _connected(self) -> weaviate.WeaviateClient:
        with self._connecting:
            self._client = self._client or (self._embedded() if self._settings.embedded else self._connect())
            return self._client

    def _leave(self, client: weaviate.WeaviateClient | None) -> None:
        with self._connecting:
            if client is self._client:
                self._client, self._node = None, self._node + 1
                if client:
                    client.close()

    def _connect(self) -> weaviate.WeaviateClient:
        settings = self._settings
        node = self._node % len(settings.url)
        url, key = urlsplit(settings.url[node]), revealed(settings.api_key)
        host, secure = url.hostname or "", url.scheme == "https"
        # Its checks at start-up would also contact the public package index.
        if host.endswith((".weaviate.cloud", ".weaviate.network")):
            return weaviate.connect_to_weaviate_cloud(
                host, key, additional_config=_CONFIG, skip_init_checks=True
            )
        grpc_host, _, grpc_port = (settings.grpc[node] if settings.grpc else f"{host}:50051").rpartition(":")
        return weaviate.connect_to_custom(
            *(host, url.port or (443 if secure else 80), secure),
            *(grpc_host, int(grpc_port), secure),
            additional_config=_CONFIG,
            auth_credentials=Auth.api_key(key) if key else None,
            skip_init_checks=True,
        )

    def _embedded(self) -> weaviate.WeaviateClient:
        quiet = {
            "DISABLE_TELEMETRY": "true",
            "GO_PROFILING_DISABLE": "true",
            "ENABLE_MODULES": "",
            "LOG_LEVEL": "error",
            # Else it refuses to start on a machine that has no private address.
            "CLUSTER_ADVERTISE_ADDR": "127.0.0.1",
            "CLUSTER_BIND_ADDR": "127.0.0.1",
        }
        options = EmbeddedOptions(str(self._folder / "weaviate"), additional_env_vars=quiet)
        client = weaviate.WeaviateClient(
            embedded_options=options, additional_config=_CONFIG, skip_init_checks=True
        )
        with suppress(WeaviateStartUpError):
            client.connect()
            return client
        # Another process of this home has started it.
        return weaviate.connect_to_local(
            options.hostname, options.port, options.grpc_port, None, _CONFIG, True
        )


def _watched(
    client: weaviate.WeaviateClient, work: Callable[[weaviate.WeaviateClient], T], seconds: float
) -> T:
    """The client retries a dead node for a minute, so the call runs aside while the node is watched."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(client))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    deadline = time.monotonic() + seconds
    while not wait([result], timeout=0.3).done:
        if time.monotonic() > deadline or not _is_live(client):
            raise TimeoutError("it does not answer")
    return result.result()


def _is_live(client: weaviate.WeaviateClient) -> bool:
    try:
        return client.is_live()
    except WeaviateBaseError:
        return False


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
