"""Times an ingest, and embedding beside sentence-transformers at its defaults.

python benchmarks/ingest.py FOLDER
"""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path

from homes import real_passages
from sentence_transformers import SentenceTransformer

from askloop import Askloop


def rate(embed, texts):
    embed(texts[:8])
    started = time.perf_counter()
    embed(texts)
    return len(texts) / (time.perf_counter() - started)


async def main(folder):
    with tempfile.TemporaryDirectory() as home:
        async with Askloop(home) as app:
            model, texts = app.knowledge.model(), real_passages([folder])
            texts = random.Random(0).sample(texts, min(400, len(texts)))
            ours, theirs = (
                rate(model.passages, texts),
                rate(SentenceTransformer(model.name, device="cpu").encode, texts),
            )
            print(f"Passages a second: askloop {ours:.1f}, sentence-transformers {theirs:.1f}")

            started = time.perf_counter()
            await app.ingest([folder])
            searchable = time.perf_counter() - started
            await app.settle()
            whole, started = time.perf_counter() - started, time.perf_counter()
            await app.ingest([folder])
            await app.settle()
            again, [kb] = time.perf_counter() - started, await app.library.kbs()
    print(f"{kb.passages:,} passages in {whole:.0f} s")
    print(f"Searchable by keyword after {searchable:.1f} s ({searchable / whole:.1%})")
    print(f"Again, unchanged: {again:.2f} s ({again / whole:.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
