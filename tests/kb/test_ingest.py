import asyncio
import shutil

import pytest

from askloop import Askloop, AskloopError
from askloop.kb import knowledge
from askloop.store.tables import Vector
from tests.fakes.models import KEY
from tests.helpers import ENCODER, configure, rows, write_jsonl

MANUAL = "# Fuse\nThe fuse is rated {} A.\n# Fan\nClean the fan every month.\n"


async def found(app, question, **options):
    return [hit.text for hit in await app.search(question, **options)]


@pytest.fixture
def embedded(empty, monkeypatch):
    """The texts that reach the model as passages."""
    model, texts = empty.knowledge.model(), []
    embed = model.embed_passages
    monkeypatch.setattr(model, "embed_passages", lambda batch: texts.extend(batch) or embed(batch))
    return texts


async def test_only_what_changed_is_embedded_and_what_was_replaced_is_gone(empty, docs, embedded):
    (docs / "a.md").write_text(MANUAL.format(16))
    assert (await empty.ingest([docs])).added == 1
    assert (await empty.ingest([docs])).unchanged == 1
    (docs / "a.md").write_text(MANUAL.format(20))
    assert (await empty.ingest([docs])).updated == 1
    (docs / "a.md").rename(docs / "b.md")
    await empty.ingest([docs])
    assert [text.split("\n")[0] for text in embedded] == ["Fuse", "Fan", "Fuse"]
    hits = await empty.search("fuse rating")
    assert [(hit.document, "20 A" in hit.text) for hit in hits] == [("b.md", True), ("b.md", False)]
    assert len(rows(empty, Vector, role="passage")) == 2


async def test_a_file_that_leaves_its_folder_leaves_the_kb_but_a_missing_folder_empties_nothing(empty, docs):
    for name in ("a", "b"):
        (docs / f"{name}.md").write_text(f"About {name}.")
    await empty.ingest([docs])
    (docs / "a.md").unlink()
    await empty.knowledge.sync()
    shutil.rmtree(docs)
    await empty.knowledge.sync()
    docs.mkdir()  # as a mount point with nothing mounted
    await empty.knowledge.sync()
    assert await found(empty, "about") == ["About b."]


async def test_a_file_that_turns_unreadable_keeps_its_last_good_text(empty, docs):
    write_jsonl(docs / "a.jsonl", [{"id": 7, "title": "Fuse", "text": "It is 16 A."}])
    await empty.ingest([docs])
    (docs / "a.jsonl").write_text("{")
    assert "line 1" in (await empty.ingest([docs])).problems[0].cause
    assert [(hit.document, hit.location) for hit in await empty.search("fuse")] == [("7", "Fuse")]


async def test_namesakes_hidden_files_and_links(empty, docs, tmp_path):
    (other := tmp_path / "other").mkdir()
    for folder, text in ((docs, "First."), (other, "Second.")):
        (folder / "README.md").write_text(text)
    (docs / ".notes.md").write_text("Hidden.")
    (secret := tmp_path / "secret.md").write_text("Secret.")
    (docs / "link.md").symlink_to(secret)
    (docs / "up").symlink_to(tmp_path)
    result = await empty.ingest([docs, other])
    assert [problem.file for problem in result.problems] == ["link.md", "up"]
    assert sorted(await found(empty, "anything")) == ["First.", "Second."]
    with pytest.raises(AskloopError, match="Several documents"):
        await empty.library.delete_document("README.md")


async def test_edits_and_deletions_outlast_a_re_ingest(stored, docs):
    library = stored.library
    (docs / "a.md").write_text(MANUAL.format(16) + "# Lamp\nThe lamp is green.\n# Door\nKeep it shut.\n")
    (docs / "b.md").write_text("Unwanted gossip.")
    await library.create_kb("own")
    await stored.assistants.create("own", ["own"])
    await stored.ingest([docs], "own")
    fuse, fan, lamp, _ = await library.passages("a.md")
    await library.edit_passage(fuse.id, "It is 25 A.")
    await library.enable_passage(fan.id, False)
    await library.delete_passage(lamp.id)
    await library.delete_document("b.md")
    for path in docs.iterdir():
        path.write_text(path.read_text().replace("shut", "locked").replace("gossip", "rumours"))
    await stored.ingest([docs], "own")
    assert sorted(await found(stored, "anything", assistant="own")) == [
        "Door\nKeep it locked.",
        "Fuse\nIt is 25 A.",
    ]

    await stored.ingest([docs / "b.md"], "own")
    await library.enable_document("a.md", False)
    assert await found(stored, "anything", assistant="own") == ["Unwanted rumours."]
    await library.rename_kb("own", "mine")
    await stored.knowledge.delete_kb("mine")
    assert (await stored.ask("rumours", assistant="own")).outcome == "empty"


async def test_answers_do_not_wait_for_vectors_and_a_deletion_meanwhile_holds(empty, docs, monkeypatch):
    monkeypatch.setattr(knowledge, "EMBEDDED_AT_ONCE", 0)
    (docs / "a.md").write_text(MANUAL.format(16))
    (docs / "b.md").write_text("# Lamp\nThe lamp is green.")
    async with empty.db.locks.hold("embedding"):  # as if another process were slow at it
        await empty.ingest([docs])
        answer = await empty.ask("What is the fuse rated?")
        assert answer.answered and "16 A" in answer.text and await empty.knowledge.backlog.size() == 3
        assert not (await empty.ask("How do I cook a green curry?")).answered
        await empty.library.delete_document("b.md")
    await empty.settle()
    assert await empty.knowledge.backlog.size() == 0 and len(await found(empty, "lamp")) == 2


async def test_an_interrupted_ingest_resumes(empty, docs):
    for number in range(30):
        (docs / f"{number}.md").write_text(f"Note {number}.")
    run = asyncio.create_task(empty.ingest([docs], progress=lambda done, _: done == 5 and run.cancel()))
    await asyncio.wait([run])
    result = await empty.ingest([docs])
    assert result.unchanged >= 5 and result.added and len(await found(empty, "note", limit=100)) == 30


async def test_two_processes_see_each_others_changes(app, home, docs):
    await app.search(ENCODER)
    (docs / "a.md").write_text("The canteen opens at noon.")
    async with Askloop(home) as other:
        await other.ingest([docs])
        await other.library.delete_document("servo-manual.md")
    assert (await app.search("When does the canteen open?"))[0].document == "a.md"
    assert "servo-manual.md" not in {hit.document for hit in await app.search(ENCODER)}


async def test_a_changed_model_is_not_mixed_in_until_reindex(app, home, models, docs):
    models.embed = app.knowledge.model().passages
    configure(home, embedding={"model": "remote", "base_url": f"{models.url}/v1", "api_key": KEY})
    (docs / "a.md").write_text("The canteen opens at noon.")
    async with Askloop(home) as changed:
        await changed.ingest([docs])
        assert (await changed.ask(ENCODER)).answered and models.embedded == []
        await changed.knowledge.reindex()
        assert {vector.model for vector in rows(changed, Vector)} == {f"remote at {models.url}/v1"}
        assert "P-31" in (await changed.ask(ENCODER)).text and models.embedded[-1] == ENCODER


async def test_a_renamed_folder_is_the_same_folder_until_it_is_forgotten(empty, docs):
    for name in "abc":
        (docs / f"{name}.md").write_text(f"About {name}.")
    await empty.ingest([docs])
    await empty.library.delete_document("a.md")
    renamed = docs.rename(docs.with_name("renamed"))
    (renamed / "b.md").write_text("About b, again.")
    await empty.ingest([renamed])
    assert sorted(await found(empty, "about")) == ["About b, again.", "About c."]
    await empty.library.forget_folder(renamed, "default")
    await empty.knowledge.sync()
    assert await found(empty, "about") == []


async def test_forgetting_a_folder_spares_one_that_differs_only_in_case(stored, docs):
    if (other := docs.with_name("DOCS")).exists():
        pytest.skip("this file system ignores case")
    other.mkdir()
    for folder in (docs, other):
        (folder / "zorblat.md").write_text(f"Zorblat in {folder.name}.")
    await stored.ingest([docs, other])
    await stored.library.forget_folder(docs, "default")
    assert [hit.body for hit in await stored.search("zorblat") if "Zorblat" in hit.text] == [
        "Zorblat in DOCS."
    ]
