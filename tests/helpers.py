import asyncio
import inspect
import json
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from fpdf import FPDF
from sqlmodel import select

from askloop import Askloop
from askloop.service import Service

SAMPLE = Path(__file__).parents[1] / "app" / "sample"
ENCODER = "How do I reset the encoder?"
WARRANTY = "How long is the warranty?"
OFF_TOPIC = "How do I bake sourdough bread?"


def configure(home, **settings):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
        return json.dumps(value)

    home.mkdir(exist_ok=True)
    (home / "askloop.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
    return home


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), encoding="utf-8")
    return path


def write_pdf(path, pages, password=None, footer=None):
    pdf = FPDF()
    pdf.set_font("helvetica", size=11)
    if password:
        pdf.set_encryption("owner", password)
    for text in pages:
        pdf.add_page()
        pdf.multi_cell(0, 6, text)
        if footer:
            pdf.text(100, 285, footer.format(pdf.page))
    pdf.output(path)
    return path


def rows(app, table, **conditions):
    with app.db.read() as session:
        return list(session.exec(select(table).filter_by(**conditions)))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def until(condition, seconds=15, every=0.01):
    """Its first true value. The limit only keeps a broken test from hanging."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(every)


async def is_ready(port):
    try:
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/readyz") as response:
            return response.ok
    except aiohttp.ClientError:
        return False


@asynccontextmanager
async def serving(home):
    """`askloop serve`, in this process."""
    async with Askloop(home) as app:
        stop = asyncio.Event()
        service = asyncio.create_task(Service(app).serve(stop))
        try:
            await until(lambda: service.done() or is_ready(app.settings.http.port))
            yield app
        finally:
            stop.set()
            await service


async def spawn(home, *arguments, **options):
    return await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "askloop", "--home", home, *arguments, **options
    )
