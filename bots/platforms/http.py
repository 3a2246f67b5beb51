"""HTTP to a platform, over connections that stay open: a new one would cost each reply a TLS handshake."""

from urllib.request import getproxies

import aiohttp


def open_session() -> aiohttp.ClientSession:
    # Trusting the environment takes a thread and a file read for each request, so only if it names a proxy.
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30), trust_env=bool(getproxies()))
