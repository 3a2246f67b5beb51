"""HTTP to a platform, over connections that stay open: a new one would cost each reply a TLS handshake."""

import logging
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
IDLE_SECONDS = 50  # routers forget a silent connection after a minute or more


def open_session(url: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(keepalive_timeout=IDLE_SECONDS),
        timeout=aiohttp.ClientTimeout(30, sock_connect=CONNECT_SECONDS),
        proxy=proxy_for(url),
    )


def proxy_for(url: str) -> str | None:
    """Not aiohttp's `trust_env`, which takes a thread for each request, and sends the logins of .netrc."""
    target, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(target.scheme.replace("ws", "http")) or proxies.get("all")
    if not proxy or proxy_bypass(target.netloc):
        return None
    if proxy.startswith("socks"):
        log.warning("%s is reached directly: askloop cannot use a SOCKS proxy.", target.hostname)
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
