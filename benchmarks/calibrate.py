"""Fits the weights of `askloop.kb.search.confidence`, and shows how stated confidence matches accuracy.

    python benchmarks/calibrate.py SET... [--off-topic SET]

Each set is asked with half of its documents, with all of them, and in small slices. The off-topic set's
questions are put to the first set's documents.
"""

import argparse
import asyncio
import random
import tempfile
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from sets import is_right, load, write_corpus

from askloop import Askloop
from askloop.kb.search.confidence import Signs, signs

BINS = [0, 0.2, 0.45, 0.6, 0.8, 0.95, 1.001]


def trials(documents, questions, rng):
    """KBs, each with the questions to put to it."""
    for _ in range(3):
        yield rng.sample(documents, len(documents) // 2), rng.sample(questions, min(500, len(questions)))
    yield documents, rng.sample(questions, min(300, len(questions)))
    for _ in range(20):
        size = min(rng.choice([1, 3, 10, 25]), len(documents) // 2)
        start = rng.randrange(len(documents) - size)
        shuffled = rng.sample(questions, len(questions))
        inside = {document["id"] for document in documents[start : start + size]}
        beside = {document["id"] for document in documents[max(0, start - size) : start + 2 * size]} - inside
        own, near = ([q for q in shuffled if q["relevant"][0] in ids] for ids in (inside, beside))
        others = len(own[:20]) // 3
        yield documents[start : start + size], own[:20] + near[:others] + shuffled[:others]


async def observe(app, name, documents, questions):
    await app.library.create_kb(name)
    await app.assistants.create(name, [name])
    await app.ingest([write_corpus(app.home.path / f"{name}.jsonl", documents)], name)
    await app.knowledge.backlog.clear()
    for question in questions:
        found = await app.knowledge.retriever.find(question["text"], name)
        yield [*signs(found.ranking), found.confidence, is_right(found.hits, question)]


def fit(rows):
    """Logistic regression, by Newton's method."""
    x, y = rows[:, :-2], rows[:, -1]
    weights = np.zeros(x.shape[1])
    for _ in range(25):
        p = 1 / (1 + np.exp(-x @ weights))
        weights += np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ (y - p))
    return Signs(*weights.round(2).tolist())


def reliability(name, rows):
    stated, right = rows[:, -2], rows[:, -1]
    bins = [(stated >= low) & (stated < high) for low, high in pairwise(BINS)]
    cells = (f"{stated[b].mean():.2f}: {right[b].mean():.2f}" if b.sum() >= 20 else "-" for b in bins)
    error = sum(abs(stated[b].sum() - right[b].sum()) for b in bins) / len(rows)
    print(f"| {name} | {len(rows)} | {' | '.join(cells)} | {error:.3f} |")


async def main(folders, off_topic):
    rng, names, rows = random.Random(1), (f"kb{n}" for n in count()), {}
    work = [(folder.name, *trial) for folder in folders for trial in trials(*load(folder), rng)]
    if off_topic:
        work.append(("off-topic", load(folders[0])[0], load(off_topic)[1][:500]))
    with tempfile.TemporaryDirectory() as home:
        async with Askloop(home) as app:
            for group, documents, questions in work:
                rows.setdefault(group, []).extend(
                    [r async for r in observe(app, next(names), documents, questions)]
                )
    rows["all"] = [row for group in rows.values() for row in group]
    print("Mean stated confidence: observed accuracy, in bands; then the expected calibration error.")
    for group, observed in rows.items():
        reliability(group, np.array(observed))
    print(fit(np.array(rows["all"])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--off-topic", type=Path)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.sets, arguments.off_topic))
