import asyncio
import shutil
import stat
import zipfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import IntegrityError
from sqlmodel import SQLModel, select

from askloop import Askloop, AskloopError
from askloop.backup import backup, restore
from askloop.store.database import Database
from askloop.store.statements import Among, Statement, insert_row, update_row
from askloop.store.tables import Folder, Incoming, KnowledgeBase
from tests.helpers import ENCODER, OFF_TOPIC, WARRANTY, configure, rows, until


async def test_the_migrations_build_exactly_the_tables(stored):
    with stored.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


async def test_a_failed_transaction_leaves_nothing(stored):
    with pytest.raises(ZeroDivisionError), stored.db.write() as session:
        session.add(KnowledgeBase(name="half", uid="x"))
        session.flush()
        raise ZeroDivisionError
    assert rows(stored, KnowledgeBase, name="half") == []


async def test_prepared_statements_write_and_read_what_the_orm_does(stored):
    keys = ["it's", 'a "b"', "?, :c %s", "伺服"]
    event = {"text": "'); --", "at": 1.5, "context": {"ids": [1, None]}}
    with stored.db.write() as session:
        added = [insert_row(session, Incoming, key=key, platform="p", lane="l", event=event) for key in keys]
        assert insert_row(session, Incoming, key=keys[0], platform="p", lane="l", event={}) is None
        update_row(session, Incoming, added[0].id, done=True)
        added[0].done = True
    expected = sorted((row.model_dump() for row in rows(stored, Incoming)), key=lambda row: row["id"])
    assert [vars(row) for row in added] == expected
    among = Statement(select(Incoming).where(Among.of(Incoming.key, "keys")).order_by(Incoming.id))
    assert [row._asdict() for row in among.run(stored.db.engine, keys=[*keys[1:], "other"])] == expected[1:]
    assert among.first(stored.db.engine, keys=[]) is None


async def test_a_prepared_statement_that_fails_undoes_its_transaction(stored):
    with pytest.raises(IntegrityError), stored.db.write() as session:
        insert_row(session, KnowledgeBase, name="half", uid="x")
        insert_row(session, Folder, kb_id=404, path="of no KB")
    assert rows(stored, KnowledgeBase, name="half") == []


async def test_one_process_leads_and_the_next_takes_over(stored):
    leaders = []

    async def work(name):
        leaders.append(name)
        await asyncio.Event().wait()

    async with Askloop(stored.home.path) as other:
        first = asyncio.create_task(stored.db.locks.lead("job", lambda: work("first")))
        await until(lambda: leaders)
        second = asyncio.create_task(other.db.locks.lead("job", lambda: work("second")))
        assert not other.db.locks.acquire("job") and not stored.db.locks.acquire("job")
        first.cancel()
        await until(lambda: leaders == ["first", "second"])
        second.cancel()
        await asyncio.wait([first, second])


async def test_a_home_is_private_and_one_from_the_future_is_refused(empty):
    assert stat.S_IMODE(empty.home.path.stat().st_mode) == 0o700
    with empty.db.write() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(AskloopError, match="newer askloop"):
        Database(empty.home.data)


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
async def test_a_backup_carries_a_whole_home_between_databases(app, tmp_path, request, target):
    case = await app.vote((await app.ask(WARRANTY)).id, "ann", False)
    await app.approve(case.id, "bo", answer="Three years.")
    await app.vote((await app.ask(ENCODER)).id, "ann", True)
    await app.review.retention.erase("nobody")
    newest = await app.ask(OFF_TOPIC, "gone")
    await app.review.retention.erase("gone")
    app.home.synonyms.write_text('{"zorblat": ["firmware"]}')
    await backup(app.db, app.home, file := tmp_path / "backup.zip")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    settings = {"database_url": request.getfixturevalue("postgres")} if target == "postgres" else {}
    async with Askloop(configure(tmp_path / "new", **settings)) as new:
        await restore(new.db, new.home, file)
        for question in (ENCODER, "zorblat"):
            assert [(h.id, round(h.score, 3)) for h in await new.search(question)] == [
                (h.id, round(h.score, 3)) for h in await app.search(question)
            ]
        answer = await new.ask(WARRANTY)
        assert answer.text == "Three years." and answer.id > newest.id
        assert await new.cases("all") == await app.cases("all")
        with pytest.raises(AskloopError, match="in use"):
            await restore(new.db, new.home, file)
        await backup(new.db, new.home, file)
    async with Askloop(tmp_path / "third") as third:
        assert len(await restore(third.db, third.home, file)) == (target == "postgres")
        assert (await third.ask(WARRANTY)).id > answer.id


async def test_a_backup_holds_the_bank_that_the_settings_name(empty, tmp_path):
    (empty.home.path / "banks").mkdir()
    (empty.home.path / "banks/ours.csv").write_text("question\nWhy?")
    await backup(empty.db, empty.home, file := tmp_path / "backup.zip", Path("banks/ours.csv"))
    async with Askloop(tmp_path / "new") as new:
        assert await restore(new.db, new.home, file) == []
        assert (new.home.path / "banks/ours.csv").read_text() == "question\nWhy?"


async def test_a_file_that_is_no_backup_is_refused(empty, tmp_path):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("readme", "hello")
    with pytest.raises(AskloopError, match="not an askloop backup"):
        await restore(empty.db, empty.home, tmp_path / "other.zip")


@pytest.mark.parametrize(
    "archive", sorted((Path(__file__).parents[1] / "homes").glob("*.zip")), ids=lambda path: path.stem
)
async def test_a_home_written_by_each_release_opens_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    async with Askloop(tmp_path) as app:
        assert "P-31" in (await app.ask(ENCODER)).text and (await app.search(ENCODER))[0].feedback > 0
        assert (await app.ask(WARRANTY)).text == "Three years."
        assert [case.question for case in await app.cases()] == [OFF_TOPIC]
        assert (await app.auditor.latest()).regressions.passed == 1
        assert await app.accounts.log_in("ann", "fixture-password", "")
