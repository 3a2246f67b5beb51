from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from askloop.bots import lanes, notices
from askloop.bots.platforms import slack, telegram, wecom
from askloop.store.tables import Incoming, Outgoing
from tests.fakes.base import Platform
from tests.fakes.slack import Slack
from tests.fakes.telegram import Telegram
from tests.fakes.wechat import WeChat
from tests.fakes.wecom import WeCom
from tests.helpers import configure, rows, serving, until

FAKES = [Telegram, Slack, WeCom, WeChat]
PACE = 0.03


@pytest.fixture
def hurried(monkeypatch):
    """Both sides shorten their rate windows and waits alike."""
    monkeypatch.setattr(Platform, "pace", PACE)
    monkeypatch.setattr(notices, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(lanes, "POLL_SECONDS", 0.05)
    for adapter in (telegram.Telegram, slack.Slack, wecom.WeCom):
        rates = tuple(rate._replace(seconds=rate.seconds * PACE * 1.5) for rate in adapter.abilities.rates)
        monkeypatch.setattr(adapter, "abilities", replace(adapter.abilities, rates=rates, edits=0.05))


@pytest.fixture
def run(home, hurried):
    """Serve one platform, with "mod" as its moderator."""

    @asynccontextmanager
    async def run(platform, top=None, **settings):
        own = platform.settings() | {"moderators": [platform.user("mod")], "public": True} | settings
        own = {key: value for key, value in own.items() if value is not None}
        configure(home, **{platform.name: own, "http": {"port": platform.port}} | (top or {}))
        async with serving(home) as app:
            yield app
        assert platform.rejections == []

    return run


@pytest.fixture(params=FAKES, ids=lambda fake: fake.name)
async def platform(request):
    async with request.param() as server:
        yield server


async def settled(app, events):
    """Wait until this many events are handled and all their replies are out."""
    await until(
        lambda: len(rows(app, Incoming, done=True)) >= events and not rows(app, Outgoing, status="waiting")
    )
