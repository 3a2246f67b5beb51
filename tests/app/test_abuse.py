"""Full disks and killed processes. Nothing stored is lost, and each refusal names its cause."""

import asyncio
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from subprocess import PIPE

import pytest

from askloop import Askloop
from askloop.store.state import revisions
from askloop.store.tables import Exchange, File, Vector
from tests.fakes.telegram import Telegram
from tests.helpers import ENCODER, WARRANTY, configure, rows, serving, spawn, until

pytestmark = pytest.mark.slow


def write_notes(docs, files, sections):
    rng = random.Random(0)
    for number in range(files):
        notes = (f"# Part {number}-{n}\nIts serial is {rng.getrandbits(64)}.\n" for n in range(sections))
        (docs / f"{number}.md").write_text("".join(notes))


async def kill_when(condition, home, *arguments):
    process = await spawn(home, *arguments)
    try:
        await until(condition, 60)
    finally:
        process.kill()
    assert await process.wait() == -9


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if (
        sys.platform != "linux"
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]).returncode
    ):
        pytest.skip("needs to mount a tmpfs, as root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leaving=0):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


@pytest.mark.parametrize("free", [0, 100_000, 700_000, 1_500_000])
async def test_an_ingest_on_a_full_disk_says_so_and_resumes(home, docs, small_disk, free):
    home = shutil.copytree(home, small_disk / "home")
    write_notes(docs, 10, 100)
    fill(small_disk, free)
    process = await spawn(home, "ingest", docs, stderr=PIPE)
    complaint = (await process.communicate())[1].decode()
    assert process.returncode == 1 and "Traceback" not in complaint
    assert "full" in complaint or "No space" in complaint
    (small_disk / "filler").unlink()
    async with Askloop(home) as app:
        assert "P-31" in (await app.ask(ENCODER)).text
        await app.ingest([docs])
        assert (await app.library.kbs())[0].passages == 1028 and await app.knowledge.verify_indexes() == []


async def test_a_question_asked_while_the_disk_is_full_is_answered_afterwards(home, small_disk, caplog):
    async with Telegram() as bot:
        home = shutil.copytree(home, small_disk / "home")
        async with serving(
            configure(home, http={"port": bot.port}, telegram=bot.settings() | {"public": True})
        ) as app:
            await bot.ask("ann", WARRANTY)
            with suppress(OSError):
                fill(small_disk)
            await bot.say("ann", ENCODER)
            await until(lambda: "disk is full" in caplog.text)
            (small_disk / "filler").unlink()
            await until(lambda: "P-31" in bot.sent[-1].text)
            assert len(rows(app, Exchange)) == 2


async def test_kill_9_while_reading_embedding_and_reindexing(app, home, docs, models):
    write_notes(docs, 100, 8)
    await kill_when(lambda: len(rows(app, File)) > 20, home, "ingest", docs)
    await kill_when(lambda: len(rows(app, Vector)) > 150, home, "ingest", docs)

    old = revisions(app.db).model
    models.embed = app.knowledge.model().passages
    configure(home, embedding={"model": "new", "base_url": f"{models.url}/v1"})
    await kill_when(lambda: len(models.embedded) > 100, home, "reindex")
    assert revisions(app.db).model == old and await app.knowledge.verify_indexes() == []
    assert "P-31" in (await app.knowledge.retriever.find(ENCODER, "default")).hits[0].text

    assert await (await spawn(home, "reindex")).wait() == 0
    assert (await app.library.kbs())[0].passages == 828 and len(models.embedded) < 828 + 100
    assert (await asyncio.wait_for(app.search("Part 99-7"), 30))[0].location == "Part 99-7"


async def test_kill_9_during_a_migration_leaves_none_of_it(tmp_path):
    code = f"""
import os, pathlib, sqlalchemy
from askloop.store.database import Database
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "CREATE TABLE passage" in statement:
        os.kill(os.getpid(), 9)
Database(pathlib.Path({str(tmp_path / "data")!r}))
"""
    (tmp_path / "data").mkdir()
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == -9
    with closing(sqlite3.connect(tmp_path / "data/askloop.db")) as database:
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == []
    async with Askloop(tmp_path) as app:
        assert (await app.ask(ENCODER)).outcome == "empty"
