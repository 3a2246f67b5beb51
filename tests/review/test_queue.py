import asyncio
import csv
import json

import pytest

from askloop import AskloopError
from askloop.review.cases import Remedy
from askloop.review.exchanges import Asker
from askloop.store.tables import Exchange, Lesson, Vote
from tests.helpers import ENCODER, OFF_TOPIC, WARRANTY, rows, write_jsonl


async def complain(app, question, user="ann", reason=""):
    return await app.vote((await app.ask(question, user)).id, user, good=False, reason=reason)


async def test_a_bad_vote_files_its_evidence_and_ids_never_shift(stored):
    answer = await stored.ask(ENCODER)
    case = await stored.vote(answer.id, "ann", False, "outdated")
    assert (case.question, case.answer, case.reason, case.sources) == (
        ENCODER,
        answer.text,
        "outdated",
        answer.sources,
    )
    assert (await stored.vote(answer.id, "ann", False)).id == case.id
    assert await stored.vote(answer.id, "ann", None) is None and await stored.cases() == []
    assert (await complain(stored, WARRANTY)).id > case.id


async def test_rewordings_merge_and_the_case_that_hurt_most_people_leads(stored):
    await complain(stored, WARRANTY)
    for user, question in (("ann", ENCODER), ("bob", "how can the encoder be reset"), ("bob", ENCODER)):
        await complain(stored, question, user)
    await complain(stored, "How do I replace the encoder?")
    await stored.ask(OFF_TOPIC)
    cases = await stored.cases()
    assert [(case.id, case.people) for case in cases] == [(2, 2), (1, 1), (3, 1), (4, 1)]
    assert cases[0].wordings == ["how can the encoder be reset"]
    assert [case.cause for case in cases[1:]] == ["bad_answer", "wrong_passage", "gap"]


@pytest.mark.parametrize(
    ("fixed", "rewordings", "others"),
    [
        (
            WARRANTY,
            ["what's the warranty period", "HOW LONG IS THE WARRANTY"],
            ["How long is the cable?", ENCODER],
        ),
        ("Do you ship to Canada?", ["Is shipping to Canada available?"], ["Do you ship to Mexico?"]),
        (
            "How do I enable two-factor login?",
            ["steps to enable two factor login"],
            ["how can I disable two-factor login"],
        ),
        ("怎么开发票？", ["发票怎么开", "如何开具发票"], ["怎么退货？", "怎么开机？"]),
    ],
)
async def test_a_curated_answer_serves_rewordings_and_nothing_else(app, fixed, rewordings, others):
    await app.approve((await complain(app, fixed)).id, "bo", answer="As *written* {x}.")
    assert all("As *written* {x}." in text for text in [(await app.ask(q)).text for q in rewordings])
    assert not any("written" in text for text in [(await app.ask(q)).text for q in others])
    await app.assistants.create("other", ["default"])
    assert "written" not in (await app.ask(fixed, assistant="other")).text


async def test_cases_that_were_rolled_back_do_not_mislead_later_merges(stored):
    exchanges, asker = stored.review.exchanges, Asker("ann")
    lost = [await exchanges.draft(question, asker, "default") for question in (OFF_TOPIC, "Who won the cup?")]
    with pytest.raises(ZeroDivisionError), stored.db.write() as session:
        for draft in lost:
            exchanges.keep(session, draft, asker)
        raise ZeroDivisionError
    for question in ("Which birds migrate in autumn?", OFF_TOPIC, "Which birds migrate in autumn?"):
        await stored.ask(question)
    assert [(case.question, case.wordings) for case in await stored.cases()] == [
        ("Which birds migrate in autumn?", []),
        (OFF_TOPIC, []),
    ]


async def test_a_synonym_is_a_fix(app):
    case = await complain(app, "How long is the zorblat?")
    await app.approve(case.id, "bo", synonyms=["zorblat", "warranty"])
    assert "24 months" in (await app.ask("what does the zorblat cover")).text
    await app.undo(case.id, "bo")
    assert not (await app.ask("what does the zorblat cover")).answered


async def test_auto_confirms_only_clear_gaps_and_invents_nothing(stored):
    await stored.ask(OFF_TOPIC)
    await complain(stored, ENCODER)
    assert await stored.review.decisions.auto("bo") == [1]
    assert not (await stored.ask(OFF_TOPIC, "another")).answered
    assert [(case.id, case.fix, case.people) for case in await stored.cases("gap")] == [(1, None, 2)]
    assert [case.id for case in await stored.cases()] == [2]


async def test_of_two_moderators_one_wins_and_the_other_is_told(stored):
    case = await complain(stored, ENCODER)
    results = await asyncio.gather(
        *(stored.approve(case.id, name, answer=name) for name in "ab"), return_exceptions=True
    )
    [error] = [result for result in results if isinstance(result, AskloopError)]
    winner = (await stored.ask(ENCODER)).text
    assert f"already approved, by {winner}" in str(error)
    assert [line.split("UTC ")[1] for line in (await stored.undo(case.id, "c")).history] == [
        f"approved by {winner} with a fix",
        "undone by c",
    ]


async def test_a_bad_fix_changes_nothing(stored):
    case = await complain(stored, ENCODER)
    for fix in ({"answer": " "}, {"document": "absent.pdf"}, {"passage": 10**12}, {"synonyms": ["one"]}):
        with pytest.raises(AskloopError):
            await stored.approve(case.id, "bo", **fix)
    assert await stored.cases() and not rows(stored, Lesson, verdict="fix")


async def test_a_moderator_can_be_limited_to_a_kb(stored):
    await stored.library.create_kb("hr")
    await stored.assistants.create("hr", ["hr"])
    await complain(stored, ENCODER)
    await stored.ask("When is payday?", assistant="hr")
    assert [case.id for case in await stored.review.cases.list(scope=["hr"])] == [2]
    for id, remedy in ((1, Remedy()), (2, Remedy(document="support.md"))):
        with pytest.raises(AskloopError, match="There is no"):
            await stored.review.decisions.approve(id, "bo", remedy, scope=["hr"])


async def test_a_gap_returns_when_a_new_document_answers_it(stored, docs):
    await stored.ask("When does the canteen open?")
    await stored.approve(1, "bo")
    (docs / "a.md").write_text("# Parking\nPark behind the building.")
    await stored.ingest([docs])
    assert await stored.cases() == []
    (docs / "b.md").write_text("# Canteen\nThe canteen opens at noon.")
    await stored.ingest([docs])
    [case] = await stored.cases()
    assert (case.id, case.sources[0].document) == (1, "b.md") and await stored.review.decisions.auto(
        "bo"
    ) == []


async def test_a_curated_answer_returns_when_it_is_voted_bad_or_its_source_changes(stored):
    await stored.approve((await complain(stored, WARRANTY)).id, "bo", answer="Two years.")
    [passage, *_] = await stored.library.passages("support.md")
    await stored.library.edit_passage(passage.id, "The warranty lasts 36 months.")
    await stored.settle()
    await complain(stored, WARRANTY, "bob")
    [case] = await stored.cases()
    assert case.cause == "curated" and "has changed" in case.reason and case.people == 1

    await stored.approve(case.id, "bo", document="support.md")
    assert "36 months" in (await stored.ask(WARRANTY)).text
    await stored.undo(case.id, "bo")
    assert (await stored.ask(WARRANTY)).text == "Two years."


async def test_exported_queues_can_be_edited_and_are_imported_whole_or_not_at_all(stored):
    for question in (ENCODER, WARRANTY, OFF_TOPIC):
        await complain(stored, question, reason='=HYPERLINK("x")')
    pending, approved, rejected, feedback = await stored.review.files.export()
    first, second, third = map(json.loads, pending.read_text().splitlines())
    assert await stored.review.files.apply("bo") == 0

    write_jsonl(
        pending, [first | {"status": "approved", "answer": "Press SET."}, second | {"document": "absent.md"}]
    )
    write_jsonl(rejected, [third])
    with pytest.raises(AskloopError, match=r"badcase_pending.jsonl, line 2: There is no document absent.md"):
        await stored.review.files.apply("bo")
    assert len(await stored.cases()) == 3

    pending.write_text(pending.read_text().replace("absent", "support"))
    assert [await stored.review.files.apply("bo") for _ in range(2)] == [3, 0]
    assert [case.status for case in await stored.cases("all")] == ["rejected", "approved", "approved"]

    await stored.review.files.export()
    approved.write_text(approved.read_text().replace("Press SET.", "Hold SET."))
    assert await stored.review.files.apply("bo") == 1 and (await stored.ask(ENCODER)).text == "Hold SET."
    with feedback.open(encoding="utf-8-sig") as file:
        assert {row["reason"] for row in csv.DictReader(file)} == {'\'=HYPERLINK("x")'}


async def test_an_import_does_not_overwrite_a_decision_made_since_the_export(app):
    await complain(app, ENCODER)
    [pending, *_] = await app.review.files.export()
    await app.approve(1, "bo", document="support.md")
    write_jsonl(pending, [json.loads(pending.read_text()) | {"document": "servo-manual.md"}])
    with pytest.raises(AskloopError, match="has changed since the export"):
        await app.review.files.apply("cy")


async def test_one_users_data_can_be_erased_and_old_exchanges_expire(stored):
    await complain(stored, "My name is Ann Smith, where is my parcel?", "ann", "call 555-0100")
    await complain(stored, ENCODER, "bob")
    await stored.ask(WARRANTY, "bob")
    assert await stored.review.retention.erase("ann") == 1
    everything = repr(
        [await stored.cases("all"), *(rows(stored, table) for table in (Exchange, Vote, Lesson))]
    )
    assert "Smith" not in everything and "555-0100" not in everything
    assert [await stored.review.retention.expire(days) for days in (1, 0)] == [0, 1]
    assert [case.question for case in await stored.cases()] == [ENCODER]


async def test_of_several_cases_about_one_curated_answer_the_last_fixed_counts(app):
    await app.approve((await complain(app, WARRANTY)).id, "bo", answer="A")
    early, late = await app.ask(WARRANTY), await app.ask(WARRANTY)
    await app.approve((await app.vote(early.id, "ann", False)).id, "bo", answer="B")
    case = await app.approve((await app.vote(late.id, "bob", False)).id, "bo", document="support.md")
    assert "24 months" in (await app.ask(WARRANTY)).text
    await app.undo(case.id, "bo")
    assert (await app.ask(WARRANTY)).text == "B"


async def test_a_line_that_is_filled_in_and_moved_is_approved(app):
    await complain(app, ENCODER)
    pending, approved, *_ = await app.review.files.export()
    write_jsonl(approved, [json.loads(pending.read_text()) | {"answer": "Hold SET."}])
    pending.write_text("")
    assert await app.review.files.apply("bo") == 1 and (await app.ask(ENCODER)).text == "Hold SET."
