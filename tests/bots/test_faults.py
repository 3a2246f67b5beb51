"""Real processes, real rate limits, and `kill -9`."""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack
from datetime import date
from itertools import product

import pytest

from askloop import Askloop
from askloop.store.tables import AuditRun, Exchange, Incoming, Outgoing, Report, State, Vote
from tests.bots.conftest import FAKES
from tests.fakes.slack import Slack
from tests.fakes.telegram import Telegram
from tests.helpers import SAMPLE, configure, free_port, is_ready, rows, spawn, until, write_jsonl

pytestmark = pytest.mark.slow

QUESTIONS = {"How long is the warranty?": "24 months", "ALM-1017": "battery low", "臂展是多少": "900"}


async def converse(platform, user, rng, rounds, expected):
    """Two questions, and a vote on each: typed, or by the platform's own control."""
    turns = sorted(rng.sample(range(len(rounds)), 2))
    for turn, question in zip(turns, rng.sample(sorted(QUESTIONS), 2), strict=True):
        await rounds[turn].wait()
        await asyncio.sleep(rng.uniform(0, 2.5))
        await platform.say(user, question, copies=rng.choice([1, 1, 3]))
        [answer, *_] = await until(
            lambda q=question: [m for m in platform.to(user) if QUESTIONS[q] in m.text], 150, every=0.2
        )
        good = expected[f"{platform.name}:{platform.user(user)}", question] = rng.random() < 0.5
        if platform.has_control and rng.random() < 0.5:
            await platform.press(user, answer, "👍" if good else "👎", copies=2)
        else:
            await platform.say(user, "good" if good else "bad", copies=2)


async def load(app, platforms, users, rounds, disturbance):
    """Each yield of `disturbance` starts a round, so its kills meet traffic on a machine of any speed."""
    # The votes are random. Learning from them would change the answers that are waited for.
    await app.assistants.update("default", options={"learning": False})
    rng, expected, rounds = random.Random(0), {}, [asyncio.Event() for _ in range(rounds)]

    async def disturb():
        waiting = list(rounds)
        async for _ in disturbance:
            waiting.pop(0).set()

    async with asyncio.TaskGroup() as group:
        group.create_task(disturb())
        for platform, n in product(platforms, range(users)):
            group.create_task(converse(platform, f"user{n}", random.Random(rng.random()), rounds, expected))

    def finished():
        idle = not rows(app, Incoming, done=False) and not rows(app, Outgoing, status="waiting")
        return idle and len(rows(app, Vote)) >= len(expected)

    await until(finished, 90, every=0.5)
    asked = {
        exchange.id: (exchange.user, exchange.question) for exchange in rows(app, Exchange, traffic=True)
    }
    assert Counter(asked.values()) == Counter(expected.keys())
    assert {asked[vote.exchange_id]: vote.good for vote in rows(app, Vote)} == expected
    assert len(rows(app, Report, kind="vote")) == list(expected.values()).count(False)
    assert rows(app, Outgoing, status="failed") == [] and not any(
        platform.rejections for platform in platforms
    )


def repeats(platforms):
    answers = Counter(
        (p.name, m.chat, mark)
        for p in platforms
        for m in p.sent
        for mark in QUESTIONS.values()
        if mark in m.text
    )
    return {key[:2] for key, times in answers.items() if times > 1}


async def test_a_thousand_questions_and_votes_amid_faults_and_ten_kills(home):
    async with AsyncExitStack() as stack:
        platforms, port = [await stack.enter_async_context(fake()) for fake in FAKES], free_port()
        for platform in platforms:
            platform.port, platform.fault_rate = port, 0.03
            platform.attempts = 300  # WeChat outlasts a restart
        configure(home, http={"port": port}, **{p.name: p.settings() | {"public": True} for p in platforms})
        app = await stack.enter_async_context(Askloop(home))
        server, rng, unrecorded = await spawn(home, "serve"), random.Random(1), set()

        async def disturbance():
            nonlocal server
            await until(lambda: is_ready(port), 60)
            for _ in range(10):
                yield
                await asyncio.sleep(rng.uniform(0.3, 1.2))
                await rng.choice(platforms[1:3]).drop_sockets()
                await asyncio.sleep(rng.uniform(0.3, 1.2))
                server.kill()
                await server.wait()
                unrecorded.update((row.platform, row.chat) for row in rows(app, Outgoing, status="waiting"))
                server = await spawn(home, "serve")
                await until(lambda: is_ready(port), 60)

        try:
            await load(app, platforms, 63, 10, disturbance())
            assert repeats(platforms) <= unrecorded
            server.terminate()
            assert await server.wait() == 0
        finally:
            if server.returncode is None:
                server.kill()


async def test_two_replicas_lose_nothing_when_either_is_killed_and_audit_once(tmp_path, postgres):
    async with Telegram() as telegram, Slack() as slack:
        platforms, ports = [telegram, slack], [free_port(), free_port()]
        shared = {"database_url": postgres, **{p.name: p.settings() | {"public": True} for p in platforms}}
        homes = [configure(tmp_path / str(port), http={"port": port}, **shared) for port in ports]
        for home in homes:
            write_jsonl(home / "questions.jsonl", [{"question": "ALM-1017"}])
        async with Askloop(homes[0]) as app:
            await app.ingest([SAMPLE / "docs"])
            with app.db.write() as session:
                session.get_one(State, 1).audited_on = date(2020, 1, 1)
            replicas, unrecorded = [await spawn(home, "serve") for home in homes], set()

            async def disturbance():
                await until(lambda: rows(app, AuditRun), 60)
                for victim in (0, 1, 0):
                    await until(lambda victim=victim: is_ready(ports[victim]), 60)
                    yield
                    await asyncio.sleep(2)
                    replicas[victim].kill()
                    await replicas[victim].wait()
                    unrecorded.update(
                        (row.platform, row.chat) for row in rows(app, Outgoing, status="waiting")
                    )
                    handled = len(rows(app, Incoming, done=True))
                    yield
                    await until(
                        lambda handled=handled: len(rows(app, Incoming, done=True)) > handled + 5,
                        60,
                        every=0.2,
                    )
                    replicas[victim] = await spawn(homes[victim], "serve")

            try:
                await load(app, platforms, 50, 6, disturbance())
                assert len(rows(app, AuditRun)) == 1 and repeats(platforms) <= unrecorded
            finally:
                for replica in replicas:
                    if replica.returncode is None:
                        replica.kill()
                        await replica.wait()
