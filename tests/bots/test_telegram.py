import logging
import time

import aiohttp
import pytest

from askloop.store.tables import Exchange, Outgoing, Vote
from tests.bots.conftest import settled
from tests.fakes.models import Script
from tests.fakes.telegram import TOKEN, Telegram
from tests.helpers import ENCODER, OFF_TOPIC, WARRANTY, free_port, rows, until, write_jsonl


@pytest.fixture
async def bot():
    async with Telegram() as server:
        yield server


async def test_from_an_audit_and_a_vote_to_a_fix_after_a_restart(bot, run, home):
    bank = [
        {"question": WARRANTY, "keywords": ["36 months"]},
        {"question": "Do you ship to Canada?"},
        {"question": "What does ALM-1017 mean?", "keywords": ["battery"]},
    ]
    write_jsonl(home / "questions.jsonl", bank)
    async with run(bot):
        assert "1/3" in (await bot.ask("mod", "/audit")).text
        await bot.ask("ann", ENCODER)
        await bot.ask("ann", "Bad!")
        pending = await bot.ask("mod", "/pending")
        assert pending.text.startswith("Pending cases: 3") and f"#3 {ENCODER}" in pending.text
        await bot.ask("mod", "/approve 3 Hold SET for five seconds.")
    async with run(bot) as app:
        assert (await bot.ask("bob", "How can the encoder be reset?")).text == "Hold SET for five seconds."
        before = await app.cases("all")
        await bot.ask("bob", "/approve 1 Ten years.")
        assert await app.cases("all") == before


async def test_in_a_group_it_speaks_only_when_addressed(bot, run):
    async with run(bot) as app:
        for text in (ENCODER, "good", "/help@other_bot", "!deploy now", "mail@ask_bot.example"):
            await bot.say("ann", text, group=True, mention=False)
        await bot.say("eve", ENCODER, group=True, **{"from": {"id": 9, "is_bot": True, "first_name": "Bot"}})
        answer = await bot.ask("ann", WARRANTY, group=True)
        assert "24 months" in answer.text
        await bot.say("ann", "lunch?", group=True, mention=False)
        await bot.say("ann", "bad", group=True, mention=False)  # no longer her next message
        assert "Thanks" in (await bot.ask("ann", "good", group=True, reply_to=answer)).text
        assert len(bot.sent) == 2 and [vote.good for vote in rows(app, Vote)] == [True]


@pytest.mark.parametrize(
    ("group", "minutes", "counts"), [(True, 9, 1), (True, 11, 0), (False, 1430, 1), (False, 1450, 0)]
)
async def test_a_typed_vote_has_a_time_limit(bot, run, group, minutes, counts):
    async with run(bot) as app:
        await bot.ask("ann", ENCODER, group=group)
        with app.db.write() as session:
            session.connection().exec_driver_sql(
                f"UPDATE turn SET at = datetime('now', '-{minutes} minutes')"
            )
        await bot.say("ann", "good", group=group, mention=False)
        await settled(app, 2)
        assert len(rows(app, Vote)) == counts


async def test_each_forum_topic_is_its_own_conversation(bot, run):
    async with run(bot) as app:
        assert (await bot.ask("ann", ENCODER, group=True, topic=7)).thread == "7"
        await bot.ask("ann", WARRANTY, group=True, topic=8)
        assert (await bot.ask("ann", "bad", group=True, mention=False, topic=7)).thread == "7"
        assert [case.question for case in await app.cases()] == [ENCODER]


async def test_reactions_vote_and_withdraw(bot, run):
    async with run(bot) as app:
        answer = await bot.ask("ann", ENCODER)
        await settled(app, 1)
        for step, (old, new, votes) in enumerate(
            [("", "👎", [False]), ("👎", "👍", [True]), ("👍", "🔥", [])]
        ):
            await bot.react("ann", answer, old, new)
            await settled(app, 2 + step)
            assert [vote.good for vote in rows(app, Vote)] == votes


async def test_a_forged_button_reaches_neither_another_chat_nor_a_command(bot, run):
    async with run(bot) as app:
        await bot.ask("ann", OFF_TOPIC)
        own = await bot.ask("eve", "hello")
        for data in ("vote 1 bad", "approve 1 pwned", "show 1", "\0"):
            await bot.press("eve", own, None, data=data)
        await settled(app, 6)
        assert rows(app, Vote) == [] and len(await app.cases()) == 1 and "bread" not in str(bot.toasts)


async def test_a_moderator_fixes_a_case_with_two_taps(bot, run):
    async with run(bot) as app:
        await bot.ask("ann", "can I get it fixed if it breaks")
        await bot.press("mod", await bot.ask("mod", "/pending"), "#1")
        await bot.press("mod", await bot.next("mod"), "Use 2")
        assert "Undo" in (await bot.next("mod")).controls
        [case] = await app.cases("approved")
        assert (
            case.sources[1].body in (await bot.next("ann")).text
            or case.sources[1].quote in bot.to("ann")[1].text
        )


async def test_an_edited_command_does_not_run_again_but_an_edited_question_is_answered(bot, run):
    async with run(bot):
        command = await bot.say("mod", "/whoami")
        question = await bot.say("mod", ENCODER)
        for message, text in ((command, "/help"), (question, ENCODER), (question, WARRANTY)):
            bot.push(edited_message=message | {"text": text, "edit_date": int(time.time())})
        await until(lambda: bot.sent and "24 months" in bot.sent[-1].text)
        assert len(bot.sent) == 3


async def test_an_anonymous_admin_is_never_a_moderator(bot, run):
    placeholder = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    anonymous = {"from": placeholder, "sender_chat": {"id": -500, "type": "supergroup"}}
    async with run(bot, moderators=["1087968824", "-500", "anonymous-500"]):
        assert "Only a moderator" in (await bot.ask("ann", "/auto", group=True, **anonymous)).text


async def test_a_group_keeps_its_standing_when_it_becomes_a_supergroup(bot, run):
    async with run(bot, public=False) as app:
        await bot.ask("mod", "/allow", group=True)
        bot.migrated["-500"] = -100500
        await bot.say("ann", ENCODER, group=True)
        await settled(app, 2)
        assert bot.sent[-1].chat == "-100500"
        bot.room = "-100500"
        await bot.say("ann", "bad", group=True, mention=False)
        assert [case.question for case in await until(app.cases)] == [ENCODER]


async def test_a_blocked_user_is_given_up_on_visibly_and_holds_nobody_up(bot, run, caplog):
    bot.blocked.add(bot.chat("ann"))
    async with run(bot) as app:
        await bot.say("ann", ENCODER)
        await bot.ask("bob", ENCODER)
        [failed] = await until(lambda: rows(app, Outgoing, status="failed"))
        assert "blocked" in failed.error and "Gave up" in caplog.text


async def test_unprompted_answers_need_confidence_and_file_nothing(bot, run):
    async with run(bot) as app:
        await bot.ask("mod", "/unprompted on", group=True)
        for chatter in ("anyone up for lunch?", "thanks"):
            await bot.say("ann", chatter, group=True, mention=False)
        assert "24 months" in (await bot.ask("ann", WARRANTY, group=True, mention=False)).text
        assert len(rows(app, Exchange)) == 1 and await app.cases() == []


async def test_a_bound_chat_reaches_no_other_kb(bot, run, docs):
    (docs / "canteen.md").write_text("# Canteen\nThe canteen serves noodles on Fridays.")
    async with run(bot) as app:
        await app.library.create_kb("staff")
        await app.ingest([docs], kb="staff")
        await app.assistants.create("staff", ["staff"])
        await bot.ask("mod", f"/bind staff {bot.chat('ann')}")
        assert "noodles" in (await bot.ask("ann", "What does the canteen serve on Fridays?")).text
        assert "servo" not in (await bot.ask("ann", ENCODER)).text
        assert "canteen" not in (await bot.ask("bob", "What does the canteen serve on Fridays?")).text.lower()
        await app.assistants.delete("staff")
        assert "no assistant" in (await bot.ask("ann", ENCODER)).text


async def test_a_flood_is_refused_once(bot, run):
    async with run(bot, top={"limits": {"questions_per_minute": 2}}) as app:
        for _ in range(6):
            await bot.say("ann", ENCODER)
        await settled(app, 6)
        assert len(bot.sent) == 3 and "more than 2 questions" in bot.sent[-1].text
        assert "4000 characters" in (await bot.ask("bob", "x" * 4001)).text


async def test_one_slow_chat_does_not_block_another(bot, run, claude):
    claude.will(Script("Hold on a moment", then="hang"))
    async with run(bot, top={"llm": {"seconds": 1.5}}):
        await bot.say("ann", ENCODER)
        await until(lambda: bot.drafts)
        await bot.ask("bob", "hello")
        assert bot.to("ann") == []


async def test_the_webhook_needs_its_secret(bot, run):
    async def post(secret, body):
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret}
        async with aiohttp.request(
            "POST", f"http://127.0.0.1:{bot.port}/telegram", headers=headers, **body
        ) as response:
            return response.status

    async with run(bot, webhook_url="https://bot.example/telegram", webhook_secret="s3cret-s3cret") as app:
        assert (await until(lambda: bot.webhook))["secret_token"] == "s3cret-s3cret"
        update = {"json": {"update_id": 1, "message": bot.message("ann", text=ENCODER)}}
        assert [await post(secret, update) for secret in ("wrong", "s3cret-s3cret", "s3cret-s3cret")] == [
            403,
            200,
            200,
        ]
        assert [await post("s3cret-s3cret", {"data": data}) for data in (b"[", b" " * (2**20 + 1))] == [
            400,
            413,
        ]
        await settled(app, 1)
        assert len(bot.sent) == 1


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http://"), ("ALL_PROXY", "")])
async def test_the_environments_proxy_is_used(bot, run, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, scheme + bot.url.removeprefix("http://"))
    async with run(bot, api_url=f"http://127.0.0.1:{free_port()}"):  # nothing listens there
        assert "P-31" in (await bot.ask("ann", ENCODER)).text


async def test_the_token_reaches_no_log(bot, run, caplog):
    caplog.set_level(logging.DEBUG)
    async with run(bot):
        await bot.ask("ann", ENCODER)
    async with run(bot, token=TOKEN + "x"):
        await until(lambda: "rejected telegram.token" in caplog.text)
    assert "/bot[secret]" in caplog.text and TOKEN not in caplog.text


async def test_votes_that_are_not_about_the_last_answer_do_not_reach_it(bot, run):
    async with run(bot) as app:
        await bot.ask("ann", ENCODER)
        old_vote = await bot.say("ann", "bad", date=int(time.time()) - 5)
        await bot.next("ann")
        await bot.ask("ann", WARRANTY)
        bot.push(edited_message=old_vote | {"text": "bad: step 2", "edit_date": int(time.time())})
        await bot.ask("ann", "x" * 4001)
        assert "no recent answer" in (await bot.ask("ann", "bad")).text
        await bot.ask("bob", WARRANTY, group=True)
        await bot.say("bob", "@alice great", group=True, mention=False)
        await settled(app, 8)
        assert len(rows(app, Vote)) == 1
        assert "Use it like this" in (await bot.ask("mod", "/approve 1, 4")).text
