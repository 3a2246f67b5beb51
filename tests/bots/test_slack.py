import hmac
import json
import re
import time
from pathlib import Path

import aiohttp
import pytest

from askloop.bots.platforms.slack import SCOPES
from askloop.store.tables import Exchange, Vote
from tests.bots.conftest import settled
from tests.fakes.slack import Slack
from tests.helpers import ENCODER, WARRANTY, rows, until


@pytest.fixture
async def slack():
    async with Slack() as server:
        yield server


async def test_a_mention_is_answered_once_in_a_thread_where_its_asker_can_go_on(slack, run):
    async with run(slack, public=None) as app:
        answer = await slack.ask("ann", ENCODER, group=True)
        await slack.say("bob", WARRANTY, group=True, reply_to=answer)
        await slack.say("ann", "", group=True, reply_to=answer, bot_id="B2")
        follow_up = await slack.ask("ann", "What does ALM-1017 mean?", group=True, reply_to=answer)
        await settled(app, 3)
        assert answer.thread and follow_up.thread == answer.thread and len(slack.sent) == 2


async def test_removing_an_old_reaction_leaves_the_new_vote(slack, run):
    async with run(slack) as app:
        answer = await slack.ask("ann", ENCODER)
        await settled(app, 1)
        steps = [
            ("+1::skin-tone-3", True, [True]),
            ("-1", True, [False]),
            ("+1", False, [False]),
            ("-1", False, []),
        ]
        for step, (name, added, votes) in enumerate(steps):
            await slack.react("ann", answer, name, added)
            await settled(app, 2 + step)
            assert [vote.good for vote in rows(app, Vote)] == votes
        assert "Thanks" in (await slack.ask("ann", ":+1::skin-tone-2:")).text


async def test_the_slash_command_takes_commands_and_questions(slack, run):
    async with run(slack):
        await slack.slash("mod", "pending")
        assert (await slack.next("mod")).text == "No pending cases."
        await slack.slash("mod", "show me how to reset the encoder")
        assert "P-31" in (await slack.next("mod")).text


async def test_outsiders_may_not_ask_unless_let_in(slack, run):
    async with run(slack, moderators=["Ueve"]) as app:
        assert "only the members" in (await slack.ask("eve", ENCODER, user_team="T2")).text
        assert rows(app, Exchange) == []
    async with run(slack, outsiders=True):
        assert "P-31" in (await slack.ask("eve", ENCODER, user_team="T2")).text


async def test_the_socket_comes_back(slack, run):
    async with run(slack):
        await slack.ask("ann", "hello")
        await slack.drop_sockets()
        assert "P-31" in (await slack.ask("ann", ENCODER)).text
        await until(lambda: not slack.unacknowledged)


async def test_a_socket_that_drops_before_the_acknowledgement_logs_no_traceback(slack, run, caplog):
    async with run(slack) as app:
        await slack.ask("ann", "hello")
        await settled(app, 1)
        with app.db.write():  # so the event cannot be stored yet
            await slack.say("ann", ENCODER)
            await slack.drop_sockets()
            await until(lambda: "the socket closed" in caplog.text)
        assert "P-31" in (await slack.next("ann")).text
        await until(lambda: not slack.unacknowledged)
    assert len(slack.sent) == 2 and "Traceback" not in caplog.text


async def test_the_events_api_needs_a_fresh_signature(slack, run):
    async def post(payload, secret="signing-secret", age=0):
        body, stamp = json.dumps(payload), str(int(time.time() - age))
        signature = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), "sha256").hexdigest()
        headers = {
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={signature}",
            "Content-Type": "application/json",
        }
        async with aiohttp.request(
            "POST", f"http://127.0.0.1:{slack.port}/slack", data=body, headers=headers
        ) as response:
            return response.status, await response.text()

    message = {"type": "message", "channel": "Dann", "channel_type": "im", "user": "Uann", "text": ENCODER}
    event = slack.callback(message | {"ts": slack.stamp()})
    async with run(slack, app_token=None, signing_secret="signing-secret") as app:
        assert "abc" in (await post({"type": "url_verification", "challenge": "abc"}))[1]
        assert [(await post(event, **how))[0] for how in ({"secret": "x"}, {"age": 600}, {}, {})] == [
            401,
            401,
            200,
            200,
        ]
        await settled(app, 1)
        assert len(slack.sent) == 1


def test_the_manifest_asks_for_the_scopes_in_use():
    manifest = (Path(__file__).parents[2] / "docs/platforms/slack-manifest.yaml").read_text()
    assert set(re.search(r"bot: \[(.*)\]", manifest)[1].split(", ")) == SCOPES


async def test_in_a_thread_anyone_votes_on_its_answer_and_chatter_files_nothing(slack, run):
    async with run(slack) as app:
        answer = await slack.ask("ann", ENCODER, group=True)
        await slack.say("ann", "lunch at noon everyone", group=True, reply_to=answer)
        for user, text in (("ann", "bad"), ("ann", "withdraw"), ("bob", "good")):
            await slack.ask(user, text, group=True, reply_to=answer)
        assert [(vote.user, vote.good) for vote in rows(app, Vote)] == [("slack:Ubob", True)]
        assert await app.cases() == [] and len(slack.sent) == 4
