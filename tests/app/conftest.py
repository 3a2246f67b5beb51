from dataclasses import dataclass

import aiohttp
import pytest

from askloop import Askloop
from askloop.accounts import ROLES
from tests.helpers import configure, free_port, serving

PASSWORD = "correct horse"


@dataclass
class Site:
    app: Askloop
    url: str
    http: aiohttp.ClientSession
    keys: dict  # by role. Each role has an account of its own name.

    def request(self, role, route, **options):
        method, path = route.split(" ")
        headers = {"Authorization": f"Bearer {self.keys[role]}"} if role else {}
        return self.http.request(
            method,
            self.url + path,
            headers=headers | options.pop("headers", {}),
            allow_redirects=False,
            **options,
        )

    async def call(self, role, route, status=200, **body):
        async with self.request(role, route, json=body or None) as response:
            reply = await response.json()
        assert response.status == reply["code"] == status, reply
        return reply["data"] if status == 200 else reply["message"]


@pytest.fixture
async def bare_site(home):
    configure(home, http={"port": (port := free_port())})
    async with serving(home) as app, aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        yield Site(app, f"http://127.0.0.1:{port}", http, {})


@pytest.fixture
async def site(bare_site):
    for role in ROLES:
        await bare_site.app.accounts.add(role, role, PASSWORD if role == "admin" else "")
        bare_site.keys[role] = await bare_site.app.accounts.issue(role, "key")
    return bare_site
