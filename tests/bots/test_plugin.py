import re
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.fakes.base import Loopback
from tests.helpers import ENCODER, configure, free_port, serving, until

MANUAL = (Path(__file__).parents[2] / "docs/adapters.md").read_text()


class Loft(Loopback):
    def routes(self):
        self.notes = []
        return [web.post("/send", self._take)]

    async def _take(self, request):
        self.notes.append(await request.json())
        return web.json_response({"id": str(len(self.notes))})


async def test_the_manuals_adapter_runs_from_an_entry_point(home, tmp_path, monkeypatch):
    (installed := tmp_path / "site/pigeon-1.0.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: pigeon\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[askloop.platforms]\npigeon = pigeon:Pigeon\n")
    (installed.parent / "pigeon.py").write_text(re.search(r"(?s)```python\n(.*?)```", MANUAL)[1])
    monkeypatch.syspath_prepend(installed.parent)

    async with Loft() as loft:
        pigeon = {"url": f"{loft.url}/send", "secret": "coo", "public": True}
        async with serving(
            configure(home, http={"port": (port := free_port())}, platforms={"pigeon": pigeon})
        ) as app:
            for id, text in enumerate([ENCODER, "bad"]):
                note = {"json": {"id": str(id), "from": "ann", "text": text}, "headers": {"X-Secret": "coo"}}
                async with aiohttp.request("POST", f"http://127.0.0.1:{port}/pigeon", **note) as response:
                    assert response.ok
            await until(lambda: len(loft.notes) == 2)
            assert "P-31" in loft.notes[0]["text"] and len(await app.cases()) == 1
