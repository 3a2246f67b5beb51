import asyncio
import re
import time
from collections import Counter, defaultdict
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape

import aiohttp
from aiohttp import web

from askloop.bots.platforms import wechat
from askloop.bots.platforms.wechat_crypto import Envelope, sign
from tests.fakes.base import Platform, Sent

TOKEN, APP_ID, SECRET, AES_KEY = "wechat-test-token", "wx0123456789", "wechat-test-secret", "k" * 42 + "A"
ENVELOPE = Envelope(AES_KEY, APP_ID)  # the published vectors check this class


class WeChat(Platform):
    name = "wechat"
    has_groups = has_control = False

    def __init__(self):
        super().__init__()
        self.verified, self.attempts, self.pushed = True, 3, 0
        self.access_token = "first"
        self._allowance, self._turns = Counter(), defaultdict(asyncio.Lock)

    def settings(self):
        return {
            "app_id": APP_ID,
            "token": TOKEN,
            "aes_key": AES_KEY,
            "app_secret": SECRET,
            "api_url": self.url,
        }

    def user(self, who):
        return who

    def chat(self, who):
        return who

    def routes(self):
        return [
            web.post("/cgi-bin/stable_token", self._token),
            web.post("/cgi-bin/message/custom/send", self._send),
        ]

    def xml(self, user, **fields):
        fields = {
            "ToUserName": "gh_1",
            "FromUserName": user,
            "CreateTime": int(time.time()),
            "MsgId": next(self.ids),
        } | fields
        return (
            "<xml>"
            + "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields.items())
            + "</xml>"
        )

    async def post(self, xml, sealed=True, age=0, token=TOKEN):
        stamp = token, str(int(time.time() - age)), "42"
        query = {"signature": sign(*stamp), "timestamp": stamp[1], "nonce": stamp[2]}
        if sealed:
            encrypted = ENVELOPE.seal(xml.encode())
            query |= {"encrypt_type": "aes", "msg_signature": sign(*stamp, encrypted)}
            xml = f"<xml><Encrypt><![CDATA[{encrypted}]]></Encrypt></xml>"
        async with aiohttp.request(
            "POST", f"http://127.0.0.1:{self.port}/wechat", params=query, data=xml
        ) as response:
            body, self.heard = await response.text(), time.perf_counter()
            return response.status, body

    async def say(self, user, text, copies=1, reply_to=None):
        self.start(self._deliver(user, self.xml(user, MsgType="text", Content=text), copies))

    async def send_picture(self, user):
        self.start(self._deliver(user, self.xml(user, MsgType="image", MediaId="1"), 1))

    async def _deliver(self, user, xml, copies):
        """Only the last response that arrives in time reaches the user."""
        async with self._turns[user]:
            self._allowance[user] = 5
            for _ in range(self.attempts):
                try:
                    async with asyncio.timeout(wechat.PATIENCE):
                        for _ in range(copies):
                            status, body = await self.post(xml)
                except (TimeoutError, aiohttp.ClientError):
                    await asyncio.sleep(0.2 * (self.attempts > 3))
                    continue
                if status == 200 and body != "success":
                    outer = {child.tag: child.text for child in fromstring(body)}
                    assert outer["MsgSignature"] == sign(
                        TOKEN, outer["TimeStamp"], outer["Nonce"], outer["Encrypt"]
                    )
                    reply = fromstring(ENVELOPE.open(outer["Encrypt"]))
                    self._show(reply.findtext("ToUserName"), reply.findtext("Content"))
                return

    def _show(self, user, text):
        if len(text.encode()) > 2048:
            self.rejections.append(text)
            return 45002
        shown = re.sub(r"</?a\b[^>]*>", "", text).replace("\u200b", "")
        self.sent.append(Sent(str(next(self.ids)), user, shown, at=self.heard))
        return 0

    async def _token(self, request):
        if (await request.json()) != {"grant_type": "client_credential", "appid": APP_ID, "secret": SECRET}:
            return web.json_response({"errcode": 40125})
        return web.json_response({"access_token": self.access_token, "expires_in": 7200})

    async def _send(self, request):
        body, self.heard = await request.json(), time.perf_counter()
        assert "\\u" not in await request.text()
        if fault := self.fault():
            return web.json_response({"errcode": 45011}) if fault == 429 else web.Response(status=500)
        if request.query["access_token"] != self.access_token:
            return web.json_response({"errcode": 40001})
        if not self.verified or self._allowance[body["touser"]] < 1:
            return web.json_response({"errcode": 45047 if self.verified else 48001})
        self._allowance[body["touser"]] -= 1
        self.pushed += 1
        return web.json_response({"errcode": self._show(body["touser"], body["text"]["content"])})
