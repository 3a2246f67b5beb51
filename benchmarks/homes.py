"""Builds the homes that `speed.py` times, once, and keeps them in its work folder."""

import json
import random
from contextlib import closing

import numpy as np
from sets import write_corpus

from askloop import Askloop
from askloop.config.settings import Limits
from askloop.kb.embed import stored
from askloop.kb.embed.model import unit
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.split import SIZE, cut
from askloop.kb.read.worker import Worker
from askloop.kb.scan import scan
from askloop.kb.text import digest, sentences, width


def real_passages(paths):
    """Every distinct passage of these files and folders, on one line, and cut to size if need be."""
    texts = {}
    with closing(Worker(Limits())) as worker:
        for file in (file for path in paths for file in scan(path.resolve()).files):
            try:
                chunks = [chunk for chunks in worker.read(file).documents.values() for chunk in chunks]
            except Unreadable:
                continue
            texts |= dict.fromkeys(" ".join(chunk.text.split()) for chunk in chunks)
    fitting = [text for text in texts if width(text) <= SIZE]
    return list(dict.fromkeys(fitting + [cut(text)[0] for text in texts]))


async def embedded(work, texts):
    """Their real vectors, from a file that earlier runs have filled."""
    file = work / "vectors.npz"
    known = dict(zip(*np.load(file).values(), strict=True)) if file.exists() else {}
    if missing := [text for text in texts if digest(text) not in known]:
        async with Askloop(work / "scratch") as app:
            known |= zip(map(digest, missing), app.knowledge.model().passages(missing), strict=True)
        np.savez(file, list(known), list(known.values()))
    return np.array([known[digest(text)] for text in texts])


def blended(texts, vectors, size):
    """Past the real passages, each takes half the sentences of two, and a noisy mix of their vectors."""
    rng, noise = random.Random(0), np.random.default_rng(0)
    made = dict(zip(texts, vectors, strict=True))
    halves = [(parts[: len(parts) // 2], parts[len(parts) // 2 :]) for parts in map(sentences, texts)]
    while len(made) < size:
        first, second = rng.sample(range(len(texts)), 2)
        if width(text := "".join(halves[first][0] + halves[second][1]).strip()) <= SIZE and text not in made:
            made[text] = unit(vectors[first] + vectors[second] + noise.normal(0, 0.02, vectors.shape[1]))
    return list(made), np.array(list(made.values()), np.float32)


async def build(work, texts, size, name="home", settings=""):
    """Returns the home. Beside it lie the same passages and vectors, for the peers."""
    folder = work / str(size)
    if not (folder / "vectors.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        chosen, vectors = blended(texts[:size], await embedded(work, texts[:size]), size)
        (folder / "passages.json").write_text(json.dumps(chosen))
        np.save(folder / "vectors.npy", vectors)
    if not (home := folder / name).exists():
        home.mkdir()
        (home / "askloop.toml").write_text(settings)
        chosen = json.loads((folder / "passages.json").read_text())
        async with Askloop(home) as app:
            with app.db.write() as session:
                model = app.settings.embedding.identity
                stored.save(
                    session, model, "passage", list(map(digest, chosen)), np.load(folder / "vectors.npy")
                )
            await app.ingest(
                [write_corpus(folder / "corpus.jsonl", [{"id": n, "text": t} for n, t in enumerate(chosen)])]
            )
            await app.settle()
    return home
