"""Times askloop through each interface, beside LlamaIndex and Haystack, on the same model and passages.

    python benchmarks/speed.py WORK SET PATH... [--sizes 1500 20000 200000]

SET gives the questions, none of which is asked twice of one home. The passages are those of its corpus and
then of each PATH. WORK keeps the built homes for the next run. It needs Linux, and the `peers` extra.
"""

import argparse
import asyncio
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp
import homes
import numpy as np
from sets import load, write_corpus

from askloop import Askloop
from askloop.config.settings import Embedding
from askloop.kb.embed import stored
from askloop.kb.embed.model import unit
from askloop.kb.index.matrix import Matrix
from askloop.kb.text import digest
from askloop.store.state import advance
from askloop.store.tables import Lesson

sys.path.append(str(Path(__file__).parents[1]))
from tests.bots.conftest import FAKES
from tests.helpers import configure, free_port, is_ready, spawn, until

LARGEST_FOR_PEERS = 20_000  # beyond it, they take seconds for each search
VOTES = 100_000
ROUNDS = 80
PAUSE = 0.05  # seconds between chat messages, to stay inside the platforms' rate limits


async def median_ms(work, questions, pause=0):
    times = []
    for question in questions:
        if pause:
            await asyncio.sleep(pause)
        started = time.perf_counter()
        await work(question)
        times.append(time.perf_counter() - started)
    return 1000 * median(times)


async def in_turns(first, second, questions):
    """The median of each, from short turns, so that both meet the same noise."""
    turns = [
        (await median_ms(first, questions[n::8]), await median_ms(second, questions[(n + 4) % 8 :: 8]))
        for n in range(8)
    ]
    return map(median, zip(*turns, strict=True))


async def reply_ms(platform, user, question):
    await asyncio.sleep(PAUSE)
    started = time.perf_counter()
    await platform.say(user, question)
    return 1000 * ((await platform.next(user)).at - started)


def megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def command_seconds(home, *arguments):
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-P", "-m", "askloop", "--home", home, *arguments], check=True, capture_output=True
    )
    return time.perf_counter() - started


def peer(python, name, folder, questions):
    started, script = time.time(), Path(__file__).with_name("peers.py")
    quiet = os.environ | {"HAYSTACK_TELEMETRY_ENABLED": "False", "HF_HUB_OFFLINE": "1"}
    command = [python, script, name, folder, Embedding().model]
    run = subprocess.run(command, input=json.dumps(questions), env=quiet, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout.splitlines()[-1])
    yield f"{name}: search, ms", 1000 * result["median"]
    yield f"{name}: searches a second", result["rate"]
    yield f"{name}: start to first result, s", result["ready"] - started
    yield f"{name}: peak memory, MB", result["peak"]


async def audit_ratio(app, bank):
    started = time.perf_counter()
    for question in bank:
        await app.search(question)
    searched = time.perf_counter()
    await app.audit()
    return (time.perf_counter() - searched) / (searched - started)


async def in_python(home, smallest, fresh):
    async with Askloop(home) as app:
        await app.settle()
        async with Askloop(smallest) as small:
            await small.settle()
            here, there = await in_turns(app.search, small.search, fresh(200))
        yield "Search, in searches at the smallest size", here / there
        yield "Python search, ms", await median_ms(app.search, fresh(200))
        yield "Python ask, stored, ms", await median_ms(app.ask, fresh(100))

        async def chat(name, questions):
            for question in questions:
                await app.ask(question, name, chat=name)

        started = time.perf_counter()
        await asyncio.gather(*(chat(f"user{n}", fresh(6)) for n in range(50)))
        yield "Answers a second, 50 chats", 300 / (time.perf_counter() - started)

        bank = fresh(200)
        answered = [(q, await app.knowledge.retriever.find(q, "default")) for q in bank]
        entries = [{"question": q, "decline": found.confidence < 0.45} for q, found in answered]
        write_corpus(app.home.questions, entries)
        await app.audit()  # only the first one, or one after a change, looks for near-duplicates
        yield (
            "A 200-question audit, in 200 searches",
            median([await audit_ratio(app, bank) for _ in range(3)]),
        )

        vectors, matrix = np.load(home.parent / "vectors.npy"), Matrix()
        matrix.add(range(len(vectors)), vectors)
        asked = app.knowledge.model().questions(bank)
        shared = [set(matrix.nearest(v, 10)) & set(np.argsort(-(vectors @ v))[:10].tolist()) for v in asked]
        yield "Recall@10 against an exact scan", np.mean(list(map(len, shared))) / 10


async def with_votes(home, fresh):
    """Synthetic votes, on noisy copies of real questions' vectors, so that each search finds near lessons."""
    rng, noise, questions = random.Random(0), np.random.default_rng(0), fresh(200)
    async with Askloop(home) as app:
        await app.settle()
        model, hits = app.knowledge.model(), [await app.search(question, 30) for question in questions]
        texts, near = [f"question {n}" for n in range(VOTES)], [n % len(questions) for n in range(VOTES)]
        vectors = model.questions(questions)[near]
        with app.db.write() as session:
            noisy = unit(vectors + noise.normal(0, 0.02, vectors.shape).astype(np.float32))
            stored.save(session, model.name, "question", list(map(digest, texts)), noisy)
            common = {"kb_id": 1, "revision": advance(session, "lessons"), "missed": True}
            lessons = [
                common
                | {
                    "origin": text,
                    "user": f"user{rng.randrange(5000)}",
                    "question": text,
                    "digest": digest(text),
                }
                | {
                    "verdict": rng.choice(["good", "good", "bad"]),
                    "credit": [[hit.document_id, hit.id, "", 1]],
                }
                for text, hit in zip(texts, (rng.choice(hits[n]) for n in near), strict=True)
            ]
            session.connection().execute(Lesson.__table__.insert(), lessons)
        started = time.perf_counter()
        await app.settle()
        yield f"Loading {VOTES:,} votes, s", time.perf_counter() - started
        await app.assistants.create("untaught", ["default"])
        await app.assistants.update("untaught", options={"learning": False})
        taught, untaught = await in_turns(app.search, partial(app.search, assistant="untaught"), questions)
        yield f"What {VOTES:,} votes add to a search, ms", taught - untaught


async def served(home, fresh):
    """Each round trip includes the loopback client or chat server on the other side."""
    async with AsyncExitStack() as stack:
        platforms, port = [await stack.enter_async_context(fake()) for fake in FAKES], free_port()
        app = await stack.enter_async_context(Askloop(home))
        await app.settle()
        await app.accounts.add("bench", "admin", "")
        key = await app.accounts.issue("bench", "key")
        configure(home, http={"port": port}, **{p.name: p.settings() | {"public": True} for p in platforms})
        server = await spawn(home, "serve", stderr=subprocess.DEVNULL)
        stack.push_async_callback(server.wait)
        stack.callback(server.terminate)
        await until(lambda: is_ready(port), 120, every=0.2)
        http = aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}, raise_for_status=True
        )
        await stack.enter_async_context(http)
        chat = (await (await http.post("/api/application/chat/open", json={})).json())["data"]

        async def search(question):
            await (await http.get("/api/search", params={"q": question})).read()

        async def message(question):
            await (
                await http.post(f"/api/application/chat_message/{chat}", json={"message": question})
            ).read()

        yield "HTTP search, ms", await median_ms(search, fresh(40))
        yield "HTTP chat message, ms", await median_ms(message, fresh(40))
        searches, replies = [], {platform: [] for platform in platforms}
        for user in (f"user{n}" for n in range(ROUNDS)):  # in turns, so that all meet the same noise
            searches.append(await median_ms(app.search, fresh(1), PAUSE))
            for platform, times in replies.items():
                platform.port = port
                times.append(await reply_ms(platform, user, *fresh(1)))
        yield "Python search after a pause, ms", median(searches)
        for platform, times in replies.items():
            yield f"{type(platform).__name__}, message in to reply out, ms", median(times)
        yield "Peak memory serving all four platforms, MB", megabytes(server, "VmHWM")


async def measure(arguments, texts, questions, size):
    built = await homes.build(arguments.work, texts, size)
    shutil.rmtree(home := built.with_name("used"), ignore_errors=True)
    shutil.copytree(built, home)
    smallest = await homes.build(arguments.work, texts, min(arguments.sizes))
    unused = iter(random.Random(0).sample(questions, len(questions)))

    def fresh(number):
        return [next(unused) for _ in range(number)]

    for name in (
        ("llamaindex", "haystack") if size <= LARGEST_FOR_PEERS and arguments.peer_python != "none" else ()
    ):
        for row in peer(arguments.peer_python, name, built.parent, random.Random(0).sample(questions, 61)):
            yield row
    yield (
        "Command line, start to first result, s",
        median(command_seconds(home, "search", q) for q in fresh(3)),
    )
    yield "Command line, `review list`, s", median(command_seconds(home, "review", "list") for _ in range(5))
    for part in (in_python(home, smallest, fresh), served(home, fresh), with_votes(home, fresh)):
        async for row in part:
            yield row


async def main(arguments):
    texts = homes.real_passages([arguments.set / "corpus.jsonl", *arguments.paths])
    questions = list(
        dict.fromkeys(q["text"] for folder in [arguments.set, *arguments.questions] for q in load(folder)[1])
    )
    table = {}
    for size in arguments.sizes:
        async for name, value in measure(arguments, texts, questions, size):
            print(f"{size}: {name}: {value:.3g}", file=sys.stderr, flush=True)
            table.setdefault(name, {})[size] = f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    print(f"Real passages: {len(texts):,}\n| | {' | '.join(f'{size:,}' for size in arguments.sizes)} |")
    for name, values in table.items():
        print(f"| {name} | {' | '.join(values.get(size, '') for size in arguments.sizes)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument(
        "--questions", nargs="*", type=Path, default=[], help="more sets: it takes 1,900 questions"
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[1500, 20_000, 200_000])
    parser.add_argument(
        "--peer-python", default=sys.executable, help='if the peers live elsewhere; or "none"'
    )
    asyncio.run(main(parser.parse_args()))
