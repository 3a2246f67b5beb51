"""The same scenarios on every platform, each through its real client code."""

import pytest

from askloop.bots import views
from askloop.config.language import say
from askloop.store.tables import Exchange, Vote
from tests.bots.conftest import FAKES, settled
from tests.fakes.models import Script
from tests.helpers import ENCODER, WARRANTY, free_port, rows, until


def only(ability):
    return pytest.mark.parametrize(
        "platform", [f for f in FAKES if getattr(f, ability)], indirect=True, ids=lambda f: f.name
    )


def says(key, **values):
    """Until someone has asked a question, the WeChat family is answered in Chinese."""
    return [say(language, key, **values) for language in ("en", "zh")]


async def curate(app, question, answer):
    case = await app.vote((await app.ask(question)).id, "someone", good=False)
    await app.approve(case.id, "someone", answer=answer)


async def test_the_whole_loop(platform, run):
    async with run(platform) as app:
        answer = await platform.ask("ann", ENCODER)
        assert "P-31" in answer.text and "servo-manual.md" in answer.text
        assert "case 1" in (await platform.ask("ann", "bad: it is P-32 now")).text

        assert (await platform.ask("eve", "!approve 1 Kick it.")).text in says("moderators_only")
        assert ENCODER in (await platform.ask("mod", "!pending")).text
        assert "it is P-32 now" in (await platform.ask("mod", "!show 1")).text
        assert (await platform.ask("mod", "!approve 1 Set P-32 to 1.")).text in says("approved_fix", id=1)

        assert (await platform.next("ann")).text.endswith("Set P-32 to 1.")
        await settled(app, 6)
        assert "Thanks" in (await platform.ask("ann", "good")).text
        assert (await platform.ask("bob", "what's the way to reset an encoder")).text == "Set P-32 to 1."
        assert [vote.good for vote in rows(app, Vote)] == [False, True]
        assert len(platform.to("ann")) == 4


async def test_a_vote_survives_a_restart_and_speaks_chinese(platform, run):
    async with run(platform):
        assert "来源" in (await platform.ask("ann", "机械臂怎么校准零点？")).text
    async with run(platform) as app:
        assert "管理员" in (await platform.ask("ann", "差，链接失效")).text
        assert [(case.question, case.reason) for case in await app.cases()] == [
            ("机械臂怎么校准零点？", "链接失效")
        ]
        assert "撤回" in (await platform.ask("ann", "撤回")).text
        assert await app.cases() == []


@only("has_control")
async def test_the_native_control_votes_and_can_change_its_mind(platform, run):
    async with run(platform) as app:
        first = await platform.ask("ann", ENCODER)
        await platform.ask("ann", WARRANTY)
        await platform.press("ann", first, "👎", copies=2)
        assert [case.question for case in await until(app.cases)] == [ENCODER]
        await platform.press("ann", first, "👍")
        await until(lambda: [vote.good for vote in rows(app, Vote)] == [True])
        assert await app.cases() == []


@only("has_groups")
async def test_two_people_in_a_group_each_vote_on_their_own_answer(platform, run):
    async with run(platform) as app:
        await platform.ask("ann", ENCODER, group=True)
        await platform.ask("bob", WARRANTY, group=True)
        await platform.ask("ann", "bad", group=True, mention=False)
        await platform.ask("bob", "good", group=True, mention=False)
        questions = {exchange.id: exchange.question for exchange in rows(app, Exchange)}
        assert {questions[vote.exchange_id]: vote.good for vote in rows(app, Vote)} == {
            ENCODER: False,
            WARRANTY: True,
        }


@only("has_groups")
async def test_other_peoples_questions_stay_out_of_ordinary_groups(platform, run):
    async with run(platform):
        await platform.ask("ann", "Why is my salary late?")
        assert "salary" not in (await platform.ask("mod", "!pending", group=True)).text
    async with run(platform, review_chat=platform.chat("room"), top={"digest_minutes": 0}):
        assert "#1 Why is my salary late?" in (await platform.next("room")).text


async def test_a_closed_chat_gets_only_its_id_until_it_is_allowed(platform, run):
    async with run(platform, public=False) as app:
        refusal = (await platform.ask("ann", ENCODER)).text
        assert platform.chat("ann") in refusal and "\n" not in refusal and rows(app, Exchange) == []
        assert platform.user("ann") in (await platform.ask("ann", "!whoami")).text
        await platform.ask("ann", "!allow")
        await platform.ask("mod", f"!allow {platform.chat('ann')}")
        assert "P-31" in (await platform.ask("ann", ENCODER)).text


async def test_an_event_delivered_three_times_gets_one_answer(platform, run):
    async with run(platform) as app:
        await platform.ask("ann", ENCODER, copies=3)
        assert "24 months" in (await platform.ask("ann", WARRANTY)).text
        assert len(rows(app, Exchange)) == 2


async def test_bad_never_overtakes_its_question(platform, run, claude):
    claude.will(Script("Hold the SET key.", pause=0.03))
    async with run(platform) as app:
        await platform.say("ann", ENCODER)
        await platform.say("ann", "bad")
        assert [case.question for case in await until(app.cases)] == [ENCODER]


async def test_an_answer_whose_reply_cannot_be_stored_leaves_no_exchange(platform, run, monkeypatch):
    async with run(platform) as app:
        with monkeypatch.context() as broken:
            broken.setattr(views, "answer_reply", None)
            assert (await platform.ask("ann", ENCODER)).text == say("en", "broken")
        assert rows(app, Exchange) == []
        assert "P-31" in (await platform.ask("ann", ENCODER)).text


async def test_no_proxy_is_heeded(platform, run, monkeypatch):
    for variable in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")  # nothing listens there
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with run(platform):
        assert "P-31" in (await platform.ask("ann", ENCODER)).text


async def test_a_picture_gets_a_short_reply(platform, run):
    async with run(platform):
        await platform.send_picture("ann")
        assert (await platform.next("ann")).text in says("text_only")


async def test_text_stays_text(platform, run):
    text = (
        "Set max_retries, _x_ and <b>y</b> & *z* [a](b) <a href='c'>d</a> ]]> <!channel> <@U1> @all @someone"
    )
    async with run(platform) as app:
        await curate(app, ENCODER, text)
        answer = await platform.ask("ann", ENCODER)
        assert (answer.text, answer.pings) == (text, [])


async def test_a_long_answer_is_split_without_loss(platform, run):
    lines = [f"retry_{n} = 🙂" for n in range(300)]
    text = "说" * 800 + "\n\n```\n" + "\n".join(lines) + "\n```\n\nThe end."
    async with run(platform) as app:
        await curate(app, ENCODER, text)
        await platform.say("ann", ENCODER)
        await until(lambda: platform.sent and platform.sent[-1].text.endswith("The end."))
        shown = "".join("".join(part.text for part in platform.sent).split())
        assert shown == "".join(text.replace("```", "").split())
        if platform.has_control:
            assert [
                line for part in platform.sent for code in part.code for line in code.split("\n")
            ] == lines
            assert [bool(part.controls) for part in platform.sent] == [False] * (len(platform.sent) - 1) + [
                True
            ]


@only("has_control")
async def test_failures_are_retried_in_order(platform, run):
    async with run(platform) as app:
        await platform.ask("ann", "hello")
        await settled(app, 1)
        platform.faults = [500, 429]
        await platform.say("ann", ENCODER)
        await platform.say("ann", WARRANTY)
        assert "P-31" in (await platform.next("ann")).text
        assert "24 months" in (await platform.next("ann")).text


@only("has_groups")
async def test_a_stream_that_is_cut_gives_way_to_the_quoted_passage(platform, run, claude):
    claude.will(Script("First you must unplug the", then="cut", pause=0.03))
    async with run(platform) as app:
        answer = await platform.ask("ann", ENCODER, group=True)
        await settled(app, 1)
        assert platform.sent == [answer] and answer.controls
        assert answer.versions[0].startswith("Firs") and answer.versions[0].endswith("…")
        assert "P-31" in answer.text and "unplug" not in answer.text
