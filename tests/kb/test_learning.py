import asyncio
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askloop import Askloop
from askloop.kb.learn.boost import LARGEST
from askloop.store.tables import Lesson, Report, Vote
from tests.fakes.models import Script
from tests.helpers import ENCODER, WARRANTY, rows

BROKEN = "can I get it fixed if it breaks"
REWORDED = "could you fix it when it is broken"


async def ranking(app, question, **options):
    return [(hit.id, round(hit.score, 4)) for hit in await app.search(question, **options)]


async def vote(app, question, user, good):
    return await app.vote((await app.ask(question, user)).id, user, good)


async def passage(app, words):
    return (await app.search(words))[0].id


async def test_a_fix_acts_at_once_on_new_wordings_leaves_other_topics_and_can_be_undone(stored):
    app, repair = stored, await passage(stored, "RMA number")
    before = [await ranking(app, question) for question in (BROKEN, REWORDED, "润滑脂多久换一次")]
    answer = await app.ask(BROKEN)
    [case] = await app.cases()
    await app.approve(case.id, "bo", passage=repair)
    assert answer.sources[0].id != repair and before[1][0][0] != repair
    assert "RMA" in (await app.ask(BROKEN)).text and await passage(app, REWORDED) == repair
    assert await ranking(app, "润滑脂多久换一次") == before[2]
    await app.undo(case.id, "bo")
    assert [await ranking(app, BROKEN), await ranking(app, REWORDED)] == before[:2]


async def test_a_fix_for_one_code_never_answers_another(app):
    for fix in ({"document": "support.md"}, {"answer": "Call us."}):
        before = await ranking(app, "What does ALM-1018 mean?")
        await app.approve((await vote(app, "What does ALM-1017 mean?", "ann", False)).id, "bo", **fix)
        assert await ranking(app, "What does ALM-1018 mean?") == before
        assert "position lost" in (await app.ask("What does ALM-1018 mean?")).text
    assert (await app.ask("what does alm1017 mean")).text == "Call us."


async def test_votes_move_scores_and_confidence_within_bounds(app):
    first = await app.ask(ENCODER)
    for number in range(30):
        await app.vote(first.id, f"fan{number}", True)
    liked = await app.ask(ENCODER)
    for number in range(30):
        await app.vote(first.id, f"fan{number}", False)
    [disliked] = [hit for hit in await app.search(ENCODER, 30) if hit.id == first.sources[0].id]
    assert liked.sources[0].feedback > 0 and liked.confidence > first.confidence
    assert disliked.feedback < 0 and all(
        abs(hit.feedback) <= LARGEST + 1e-6 for hit in await app.search(ENCODER, 30)
    )
    assert (await app.search(ENCODER))[0].id != disliked.id


async def test_one_user_who_votes_often_counts_once_and_cannot_override_a_moderator(app):
    answers = [await app.ask(ENCODER, "troll") for _ in range(200)]
    case = await app.vote(answers[0].id, "troll", False)
    once = await ranking(app, ENCODER)
    for answer in answers[1:]:
        await app.vote(answer.id, "troll", False)
    assert await ranking(app, ENCODER) == once

    await app.approve(case.id, "bo", document="support.md")
    for number in range(20):
        await vote(app, ENCODER + "?" * number, f"troll{number}", False)
    assert (await app.search(ENCODER))[0].document == "support.md"


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from("ab"), st.sampled_from([True, False, None])), max_size=12
    )
)
def test_only_each_users_last_vote_counts(sample_template, tmp_path_factory, steps):
    async def outcome(steps):
        home = shutil.copytree(sample_template, tmp_path_factory.mktemp("votes") / "home")
        async with Askloop(home) as app:
            answers = [await app.ask(question) for question in (ENCODER, "encoder reset steps", WARRANTY)]
            for answer, user, good in steps:
                await app.vote(answers[answer].id, user, good)
                await app.search(ENCODER)
            votes = sorted((vote.exchange_id, vote.user, vote.good) for vote in rows(app, Vote))
            reports = sorted(
                (report.exchange_id, report.user, False) for report in rows(app, Report, kind="vote")
            )
            assert reports == [vote for vote in votes if not vote[2]]
            return votes, [hit.score for hit in await app.search(ENCODER)]

    last = {(answer, user): good for answer, user, good in steps}
    votes, scores = asyncio.run(outcome(steps))
    direct = asyncio.run(outcome([(*key, good) for key, good in last.items() if good is not None]))
    assert votes == direct[0] and scores == pytest.approx(direct[1], abs=1e-4)


@pytest.mark.parametrize("credit", ["score", "even"])
async def test_a_vote_splits_one_unit_over_the_cited_passages(home, claude, credit):
    claude.will(Script("Do this [1] and that [3]."))
    async with Askloop(home) as app:
        await app.assistants.update("default", options={"credit": credit})
        answer = await app.ask(ENCODER)
        await app.vote(answer.id, "ann", True)
        [lesson] = rows(app, Lesson)
    cited = [answer.sources[0], answer.sources[2]]
    weights = [hit.score if credit == "score" else 1 for hit in cited]
    assert {c[1]: c[3] for c in lesson.credit} == pytest.approx(
        {h.id: w / sum(weights) for h, w in zip(cited, weights, strict=True)}
    )


async def test_learning_stays_inside_its_kb_and_survives_a_re_ingest(app, docs):
    (docs / "a.md").write_text("# Desk\nAsk at the blue desk.\n# Fan\nA broken fan gets noisy.")
    await app.library.create_kb("other")
    await app.assistants.create("other", ["other"])
    await app.ingest([docs], "other")
    before = await ranking(app, BROKEN)
    desk, _ = await app.library.passages("a.md")
    link = await app.review.decisions.link(desk.id, BROKEN, "bo")
    assert await ranking(app, BROKEN) == before

    (docs / "a.md").write_text("# New\nHello.\n# Desk\nAsk at the red desk.\n# Fan\nA broken fan gets noisy.")
    await app.ingest([docs], "other")
    assert "red desk" in (await app.ask(BROKEN, assistant="other")).text
    await app.review.decisions.unlink(link)
    assert (await app.search(BROKEN, assistant="other"))[0].feedback == 0
