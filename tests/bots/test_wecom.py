import pytest

from askloop.bots.platforms import wecom
from askloop.store.tables import Vote
from tests.fakes.telegram import Telegram
from tests.fakes.wecom import WeCom
from tests.helpers import ENCODER, rows, until


@pytest.fixture
async def robot():
    async with WeCom() as server:
        yield server


async def test_feedback_carries_its_reasons_and_can_be_withdrawn(robot, run):
    async with run(robot) as app:
        answer = await robot.ask("ann", ENCODER)
        await robot.press("ann", answer, "👎", content="少了一步", inaccurate_reason_list=[2, 3])
        assert [case.reason for case in await until(app.cases)] == ["incomplete, wrong, 少了一步"]
        await robot.press("ann", answer, "withdraw")
        await until(lambda: not rows(app, Vote))
        assert await app.cases() == []


async def test_it_beats_and_reconnects_but_does_not_fight_an_eviction(robot, run, monkeypatch, caplog):
    monkeypatch.setattr(wecom, "HEARTBEAT_SECONDS", 0.02)
    async with run(robot):
        await until(lambda: robot.pings >= 2)
        await robot.drop_sockets()
        assert "P-31" in (await robot.ask("ann", ENCODER)).text
        await robot.evict()
        await until(
            lambda: "another program has connected as this robot. Trying again in 300 s" in caplog.text
        )
        assert robot.connections == 2


async def test_a_platform_that_fails_leaves_the_others_running(robot, run, caplog):
    async with (
        Telegram() as bot,
        run(robot, secret="wrong", top={"telegram": bot.settings() | {"public": True}}),
    ):
        await until(lambda: "rejected wecom.bot_id and wecom.secret" in caplog.text)
        assert "P-31" in (await bot.ask("ann", ENCODER)).text
