"""Measures ranking, learning and declining on question sets, through the public API.

    python benchmarks/quality.py MEASURE SET... [--seeds 0 1 2]

cold      top-1 accuracy and nDCG@10, with no feedback
learn     top-1 on unseen questions after up to 900 votes, a tenth of them wrong, with a moderator who points
          each bad answer at the right document
votes     the same, with no moderator
harm      as learn, with feedback on half the documents and the test on the others
rerank    top-1 without a reranker, and with one on the unsure questions only
abstain   with half the documents left out: precision of the answers given, and their share of those found
"""

import argparse
import asyncio
import math
import os
import random
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import mean, median

from sets import is_right, load, write_corpus

from askloop import Askloop
from askloop.audit.plot import plot

VOTES, TESTS, USERS, NOISE = 900, 1000, 300, 0.1
CURVE = [0, 75, 150, 225, 300, 375, 450]  # votes
RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"


@asynccontextmanager
async def opened(documents, options):
    with tempfile.TemporaryDirectory() as scratch:
        async with Askloop(Path(scratch, "home")) as app:
            await app.assistants.update("default", options=options)
            await app.ingest([write_corpus(Path(scratch, "corpus.jsonl"), documents)])
            await app.settle()
            yield app


async def top1(app, questions):
    return mean([is_right(await app.search(question["text"], 1), question) for question in questions])


async def cold(app, questions):
    right, gains = [], []
    for question in questions:
        hits = await app.search(question["text"], 24)
        documents = list(dict.fromkeys(hit.document for hit in hits))[:10]
        gain = sum((name in question["relevant"]) / math.log2(rank) for rank, name in enumerate(documents, 2))
        gains.append(
            gain / sum(1 / math.log2(rank + 2) for rank in range(min(10, len(question["relevant"]))))
        )
        right.append(is_right(hits, question))
    return {"top1": mean(right), "ndcg": mean(gains)}


async def abstain(app, questions):
    answers = [(await app.ask(question["text"]), question) for question in questions]
    found = [answer.answered for answer, question in answers if is_right(answer.sources, question)]
    return {"precision": sum(found) / sum(answer.answered for answer, _ in answers), "coverage": mean(found)}


async def rerank(app, questions):
    await app.assistants.create("reranking", ["default"])
    await app.assistants.update("reranking", options={"reranker": RERANKER})
    await app.search(questions[0]["text"], 1, "reranking")  # loads it
    before, after, seconds = [], [], []
    for question in questions:
        found = await app.knowledge.retriever.find(question["text"], "default")
        hits = found.ranking.hits
        before.append(is_right(hits, question))
        if found.confidence < found.assistant.options.unsure_below:
            started = time.perf_counter()
            hits = await app.search(question["text"], 1, "reranking")
            seconds.append(time.perf_counter() - started)
        after.append(is_right(hits, question))
    unsure = len(seconds) / len(questions)
    return {"before": mean(before), "after": mean(after), "unsure": unsure, "seconds": median(seconds)}


async def learn(app, taught, tested, rng, moderated, curve):
    result = {}
    for number, question in enumerate(taught):
        if number in (CURVE if curve else CURVE[:1]):
            result[number] = await top1(app, tested)
        user = f"user{(number + 1) % USERS}"
        answer = await app.ask(question["text"], user)
        right = is_right(answer.sources, question)
        case = await app.vote(answer.id, user, good=right != (rng.random() < NOISE))
        if case and moderated:
            await app.approve(
                case.id,
                "moderator",
                document=answer.sources[0].document if right else question["relevant"][0],
            )
    return result | {len(taught): await top1(app, tested)}


async def measure(arguments, folder, seed):
    rng, (documents, questions), kind = random.Random(seed), load(folder), arguments.measure
    questions = [question for question in questions if arguments.split in (None, question.get("split"))]
    rng.shuffle(questions)
    half = {document["id"] for document in rng.sample(documents, len(documents) // 2)}
    kept = [document for document in documents if kind != "abstain" or document["id"] in half]
    async with opened(kept, dict(option.split("=") for option in arguments.option)) as app:
        if untaught := {"cold": cold, "abstain": abstain, "rerank": rerank}.get(kind):
            return await untaught(app, questions[: arguments.tests])
        cut = min(VOTES, len(questions) // 2)
        taught, tested = questions[:cut], questions[cut:]
        if kind == "harm":
            taught = [question for question in questions if half.issuperset(question["relevant"])][:VOTES]
            tested = [question for question in questions if half.isdisjoint(question["relevant"])]
        return await learn(app, taught, tested[: arguments.tests], rng, kind != "votes", arguments.plot)


async def main(arguments):
    os.environ.pop("ANTHROPIC_API_KEY", None)
    curves = {}
    for folder in arguments.sets:
        runs = [await measure(arguments, folder, seed) for seed in arguments.seeds]
        means = {
            key: mean(run[key] for run in runs) for key in (runs[0] if arguments.measure != "harm" else ())
        }
        if arguments.measure == "harm":  # each seed teaches a different number
            means = {"before": mean(run[0] for run in runs), "after": mean(run[max(run)] for run in runs)}
        print(
            folder.name, arguments.measure, {key: round(value, 3) for key, value in means.items()}, flush=True
        )
        curves[folder.name] = [means.get(votes) for votes in CURVE]
    if arguments.plot:
        arguments.plot.write_text(plot([f"{votes} votes" for votes in CURVE], curves, low=0.5))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["cold", "learn", "votes", "harm", "rerank", "abstain"])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split", help="use only the questions of this split")
    parser.add_argument("--tests", type=int, default=TESTS, help="how many questions to test on")
    parser.add_argument("--option", action="append", default=[], help="an assistant's OPTION=VALUE")
    parser.add_argument("--plot", type=Path, help="with learn: write the curve as SVG")
    asyncio.run(main(parser.parse_args()))
