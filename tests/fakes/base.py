import asyncio
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web

from tests.helpers import free_port, until


class Loopback:
    def routes(self):
        return []

    async def __aenter__(self):
        application = web.Application()
        application.add_routes(self.routes())
        self._runner = web.AppRunner(
            application, shutdown_timeout=0.1, handler_cancellation=True, access_log=None
        )
        await self._runner.setup()
        self.tasks = set()
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        await web.TCPSite(self._runner, "127.0.0.1", port).start()
        return self

    async def __aexit__(self, *_):
        for task in self.tasks:
            task.cancel()
        await self._runner.cleanup()

    def start(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)


@dataclass
class Sent:
    id: str
    chat: str
    text: str  # as a reader sees it
    controls: dict = field(default_factory=dict)  # by label, what a press sends back
    code: list = field(default_factory=list)
    pings: list = field(default_factory=list)
    thread: str = ""
    versions: list = field(default_factory=list)  # earlier texts, if it was edited
    at: float = 0  # when it arrived


class Platform(Loopback):
    """A chat service, and the people on it. A user's direct chat has their id, and "room" is a group."""

    has_groups = has_control = True
    pace = 1  # tests that need not wait a real minute shorten every rate limit's window

    def __init__(self):
        self.port = free_port()  # askloop's
        self.sent = []
        self.heard = 0  # when askloop's latest request or response arrived
        self.rejections = []
        self.fault_rate = 0
        self.faults = []  # to give before any at random
        self.random = random.Random(0)
        self.ids = count(1000)
        self._read = Counter()
        self._times = defaultdict(list)

    def fault(self):
        if self.faults:
            return self.faults.pop(0)
        return self.random.choice([429, 500, "drop"]) if self.random.random() < self.fault_rate else None

    def is_too_fast(self, key, most, seconds):
        now = time.monotonic()
        times = self._times[key] = [t for t in self._times[key] if t > now - seconds * self.pace]
        if len(times) >= most:
            return True
        times.append(now)
        return False

    def to(self, who):
        return [message for message in self.sent if message.chat == self.chat(who)]

    async def next(self, who):
        await until(lambda: len(self.to(who)) > self._read[who])
        self._read[who] += 1
        return self.to(who)[self._read[who] - 1]

    async def ask(self, user, text, **options):
        await self.say(user, text, **options)
        return await self.next("room" if options.get("group") else user)

    async def drop_sockets(self):
        pass
