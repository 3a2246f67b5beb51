"""One contract for both indexes."""

import asyncio
import os
import shutil
import subprocess

import pytest

from askloop import Askloop
from askloop.kb.index.base import Keywords
from askloop.kb.terms import pairs, terms
from askloop.store.state import revisions
from askloop.store.tables import Exchange, Vote
from tests.helpers import ENCODER, SAMPLE, WARRANTY, configure, free_port, rows, until, write_jsonl


@pytest.fixture(params=["local", "weaviate"])
async def indexed(request, home):
    if request.param == "weaviate":
        home = configure(home.with_name("remote"), weaviate={"url": request.getfixturevalue("weaviate")})
    async with Askloop(home) as app:
        await app.ingest([SAMPLE / "docs"])
        yield app
        for kb in await app.library.kbs():
            await app.knowledge.delete_kb(kb.name)


def index_of(app, kb_id=1):
    return app.knowledge.indexes.get(kb_id, revisions(app.db), wait=True)


def keywords(text):
    return Keywords(terms(text), pairs(terms(text)))


async def test_it_ranks_as_the_local_index_does(indexed, app):
    for question in (ENCODER, WARRANTY, "alm1017", "润滑脂多久换一次", "the of and"):
        theirs, ours = await indexed.search(question, 3), await app.search(question, 3)
        assert theirs[0].text == ours[0].text
        assert [hit.score for hit in theirs] == pytest.approx([hit.score for hit in ours], abs=0.04)


async def test_it_gives_raw_scores_and_the_vectors_asked_for(indexed):
    [hit] = await indexed.search(WARRANTY, 1)
    index, vector = index_of(indexed), indexed.knowledge.model().passages([hit.text])[0]
    assert list(index.matching(keywords("warranty"), 10)) == [hit.id]
    assert index.matching(keywords("zorblat"), 10) == {}
    nearest = index.nearest(vector, 1, also=[1, 10**6])
    assert nearest.keys() == {hit.id, 1} and nearest[hit.id] @ vector == pytest.approx(1, abs=0.01)


async def test_kbs_and_homes_are_isolated(indexed, docs, tmp_path):
    (docs / "a.md").write_text("The canteen opens at noon.")
    await indexed.library.create_kb("other")
    await indexed.ingest([docs], "other")
    assert index_of(indexed).matching(keywords("canteen"), 10) == {} and index_of(indexed, 2).size() == 1
    async with Askloop(
        configure(tmp_path / "second", weaviate={"url": indexed.settings.weaviate.url})
    ) as second:
        assert await second.search("canteen warranty") == []
        await second.knowledge.delete_kb("default")


async def test_it_follows_edits_and_deletions_past_ten_thousand(indexed, docs):
    before = index_of(indexed).size()
    write_jsonl(docs / "a.jsonl", [{"id": n, "text": f"filler {n}"} for n in range(10_050)])
    async with indexed.db.locks.hold("embedding"):
        await indexed.ingest([docs])
        assert index_of(indexed).size() == before + 10_050
        write_jsonl(docs / "a.jsonl", [{"id": 0, "text": "survivor"}])
        await indexed.knowledge.backlog.stop()
    await indexed.ingest([docs])
    index = index_of(indexed)
    assert index.size() == before + 1 and index.matching(keywords("filler"), 10) == {}


async def test_drift_is_found_and_mended_without_embedding(indexed, monkeypatch):
    assert await indexed.knowledge.verify_indexes() == []
    with indexed.db.write() as session:
        session.connection().exec_driver_sql("DELETE FROM passage WHERE body LIKE '%warranty%'")
    assert "24 months" not in (await indexed.ask(WARRANTY)).text
    monkeypatch.setattr(indexed.knowledge.model(), "embed_passages", None)
    assert "and SQL" in (await indexed.knowledge.verify_indexes())[0]
    assert await indexed.knowledge.verify_indexes() == []


@pytest.mark.parametrize("files", [None, "meta.json", "reached.json", "*.idx", "*.term"])
async def test_a_deleted_or_corrupt_local_index_rebuilds_itself(home, files):
    if files is None:
        shutil.rmtree(home / "data/index")
    for path in (home / "data/index").rglob(files) if files else ():
        path.write_bytes(b"\xff" * 40)
    async with Askloop(home) as app:
        assert (await app.search("alm1017"))[0].keyword > 0


async def test_while_weaviate_is_down_askers_are_told_and_all_else_works(app, home, docs):
    from askloop.bots.terminal import Terminal
    from askloop.service import Service

    answer = await app.ask(ENCODER)
    (docs / "a.md").write_text("The canteen opens at noon.")
    async with Askloop(configure(home, weaviate={"url": f"http://127.0.0.1:{free_port()}"})) as down:
        terminal = Terminal(down.db, down.review, Service(down).conversation)
        assert "can't search right now" in (await terminal.say(WARRANTY))[0]
        assert await terminal.say("/pending") == ["No pending cases."]
        await down.vote(answer.id, "ann", good=True)
        assert (await down.ingest([docs])).added == 1 and len(rows(down, Vote)) == 1
    assert (await app.search("canteen"))[0].document == "a.md"


async def test_reindex_moves_a_kb_to_weaviate_while_it_answers(app, home, weaviate, monkeypatch):
    monkeypatch.setattr(app.knowledge.model(), "embed_passages", None)
    async with Askloop(configure(home, weaviate={"url": weaviate})) as moved:
        _, answer = await asyncio.gather(moved.knowledge.reindex(), app.ask(ENCODER))
        assert answer.text == (await moved.ask(ENCODER)).text
        await moved.knowledge.delete_kb("default")


@pytest.mark.slow
@pytest.mark.skipif(
    "TEST_WEAVIATE_NODES" not in os.environ, reason="needs three Weaviate nodes: see CONTRIBUTING.md"
)
async def test_killing_one_of_three_nodes_loses_no_answer(tmp_path, docs):
    urls, grpc = zip(*(node.split() for node in os.environ["TEST_WEAVIATE_NODES"].split(",")), strict=True)
    async with Askloop(
        configure(tmp_path / "home", weaviate={"url": urls, "grpc": grpc, "replication": 3})
    ) as app:
        await app.ingest([SAMPLE / "docs"])

        async def keep_asking():
            return [(await app.ask(ENCODER)).text for _ in range(60)]

        asking = asyncio.gather(*(keep_asking() for _ in range(4)))
        await until(lambda: len(rows(app, Exchange)) > 20)
        await asyncio.to_thread(
            subprocess.run, os.environ["TEST_WEAVIATE_KILL_FIRST"], shell=True, check=True
        )
        assert all("P-31" in text for texts in await asking for text in texts)
        (docs / "a.md").write_text("The canteen opens at noon.")
        await app.ingest([docs])
        assert (await app.search("canteen"))[0].document == "a.md"
