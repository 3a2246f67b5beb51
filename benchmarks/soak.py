"""Runs `askloop serve` under steady chat traffic, and prints its memory each minute. It needs Linux.

python benchmarks/soak.py SET [--minutes 20]
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from pathlib import Path

from sets import load
from speed import megabytes

from askloop import Askloop

sys.path.append(str(Path(__file__).parents[1]))
from tests.fakes.slack import Slack
from tests.fakes.telegram import Telegram
from tests.helpers import configure, is_ready, spawn, until

ASKERS = 5  # on each platform, each asking twice a second


async def keep_asking(platform, questions, rng):
    while True:
        user = f"user{next(platform.ids)}"
        await platform.say(user, rng.choice(questions)["text"])
        await asyncio.sleep(0.5)
        if rng.random() < 0.2:
            await platform.say(user, rng.choice(["good", "bad"]))


async def main(folder, minutes):
    with tempfile.TemporaryDirectory() as scratch:
        async with Askloop(scratch) as app, Telegram() as telegram, Slack() as slack:
            await app.ingest([folder / "corpus.jsonl"])
            await app.settle()
            platforms, rng, questions = [telegram, slack], random.Random(0), load(folder)[1]
            settings = {platform.name: platform.settings() | {"public": True} for platform in platforms}
            server = await spawn(configure(Path(scratch), http={"port": telegram.port}, **settings), "serve")
            try:
                await until(lambda: is_ready(telegram.port), 120)
                for platform in platforms * ASKERS:
                    platform.start(keep_asking(platform, questions, rng))
                started = time.monotonic()
                for minute in range(1, minutes + 1):
                    await asyncio.sleep(started + 60 * minute - time.monotonic())
                    replies, memory = len(telegram.sent + slack.sent), megabytes(server, "VmRSS")
                    print(f"{minute} min: {replies:,} replies, {memory:.0f} MB", flush=True)
            finally:
                server.terminate()
                await server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--minutes", type=int, default=20)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.set, arguments.minutes))
