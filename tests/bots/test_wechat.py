import time
from dataclasses import replace

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askloop.bots.platforms import wechat
from askloop.bots.platforms.wechat_crypto import Envelope, sign
from askloop.store.tables import Exchange, Incoming, Outgoing, Vote
from tests.fakes.models import Script
from tests.fakes.wechat import ENVELOPE, TOKEN, WeChat
from tests.helpers import ENCODER, WARRANTY, rows, until


@pytest.fixture
async def account():
    async with WeChat() as server:
        yield server


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(wechat, "PATIENCE", 0.5)
    monkeypatch.setattr(wechat.WeChat, "abilities", replace(wechat.WeChat.abilities, passive_seconds=1.7))


def taking(seconds):
    return Script("Hold SET", pause=seconds / 10)  # ten frames


def test_the_published_vectors():
    sealed = "P9nAzCzyDtyTWESHep1vC5X9xho/qYX3Zpb4yKa9SKld1DsH3Iyt3tP3zNdtp+4RPcs8TgAE7OaBO+FZXvnaqQ=="
    key = "jWmYm7qr5nMoAUwZRjGtBxmz3KA1tkAj3ykkR6q2B2C"
    assert sign("test", "1410685589", "test") == "f21891de399b4e33a1a93c9a7b8a8fffb5a443ff"
    assert sign("QDG6eK", "1409659589", "263014780", sealed) == "5c45ff5e21c57e6ad56bac8758b79b1d9ac89fd3"
    assert Envelope(key, "wx5823bf96d3bd56c7").open(sealed) == b"1616140317555161061"
    with pytest.raises(ValueError, match="another account"):
        Envelope(key, "wx0000").open(sealed)


@given(st.binary(max_size=200))
def test_what_is_sealed_opens(message):
    assert ENVELOPE.open(ENVELOPE.seal(message)) == message


@given(st.text(max_size=200) | st.binary(min_size=32, max_size=32).map(bytes.hex))
def test_anything_else_is_a_value_error(sealed):
    with pytest.raises(ValueError):
        ENVELOPE.open(sealed)


async def test_the_url_check(account, run):
    async def check(token):
        stamp = str(int(time.time()))
        query = {"signature": sign(token, stamp, "1"), "timestamp": stamp, "nonce": "1", "echostr": "echo"}
        async with aiohttp.request(
            "GET", f"http://127.0.0.1:{account.port}/wechat", params=query
        ) as response:
            return response.status, await response.text()

    async with run(account):
        assert (await check(TOKEN), await check("wrong")) == ((200, "echo"), (403, ""))


async def test_what_is_refused(account, run):
    xml = account.xml("ann", MsgType="text", Content=ENCODER)
    entity = '<!DOCTYPE xml [<!ENTITY e "hello">]>' + xml.replace(ENCODER, "&e;")
    async with run(account) as app:
        assert (await account.post(xml, sealed=False))[0] == 403
        assert (await account.post(xml, age=600))[0] == 403
        assert (await account.post(xml, token="wrong"))[0] == 403
        for broken in (entity, xml[:-3], "<xml/>", xml.replace("<CreateTime>", "<CreateTime>x")):
            assert (await account.post(broken))[0] == 400
        assert rows(app, Incoming) == []


async def test_plain_mode_and_closed_by_default(account, run):
    async with run(account, aes_key=None, public=None):
        status, body = await account.post(account.xml("ann", MsgType="text", Content=ENCODER), sealed=False)
        assert (
            status == 200
            and "<ToUserName><![CDATA[ann]]>" in body
            and "尚未开通" not in body
            and "not open" in body
        )


async def test_a_late_answer_comes_on_a_retry(account, run, claude, impatient):
    claude.will(taking(0.6))
    async with run(account) as app:
        await app.knowledge.llm.model()
        assert (await account.ask("ann", ENCODER)).text.startswith("Hold SET")
        assert account.pushed == 0 and len(rows(app, Exchange)) == 1


async def test_a_later_one_comes_by_customer_service_message(account, run, claude, impatient):
    claude.will(taking(2))
    async with run(account):
        assert "still working" in (await account.ask("ann", ENCODER)).text
        assert (await account.next("ann")).text.startswith("Hold SET") and account.pushed == 1


async def test_an_unverified_account_gives_it_with_the_next_message(account, run, claude, impatient):
    account.verified = False
    claude.will(taking(2))
    async with run(account) as app:
        await account.ask("ann", ENCODER)
        await until(lambda: rows(app, Outgoing, status="held"))
        assert (await account.ask("ann", "？")).text.startswith("Hold SET")
        assert await app.cases() == []


async def test_a_held_correction_takes_no_vote_until_it_is_seen_and_goes_if_undone(account, run):
    async with run(account, app_secret=None) as app:
        for text in (ENCODER, "bad", WARRANTY):
            await account.ask("ann", text)
        await app.approve(1, "bo", answer="Oops.")
        await until(lambda: rows(app, Outgoing, status="held"))
        await app.undo(1, "bo")
        await app.approve(1, "bo", answer="Hold SET.")
        await until(lambda: rows(app, Outgoing, status="held"))
        reply = (await account.ask("ann", "bad")).text
        assert "Hold SET." in reply and "Oops" not in reply
        assert [case.question for case in await app.cases()] == [WARRANTY]
        await account.ask("ann", "good")
        assert rows(app, Exchange, id=rows(app, Vote, good=True)[0].exchange_id)[0].text == "Hold SET."
