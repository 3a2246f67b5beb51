"""Moves a home that `speed.py` built into Weaviate, and times the move and the searches after it.

python benchmarks/remote_index.py WORK/200000/home SET http://127.0.0.1:8080
"""

import argparse
import asyncio
import shutil
import tempfile
import time
from pathlib import Path

from sets import load
from speed import median_ms

from askloop import Askloop


async def main(built, folder, url):
    questions = list(dict.fromkeys(question["text"] for question in load(folder)[1]))[:200]
    with tempfile.TemporaryDirectory() as scratch:
        home = shutil.copytree(built, Path(scratch, "home"))
        (home / "askloop.toml").write_text(f'[weaviate]\nurl = "{url}"\n')
        async with Askloop(home) as app:
            started = time.perf_counter()
            await app.knowledge.reindex()
            seconds, size = time.perf_counter() - started, sum(kb.passages for kb in await app.library.kbs())
            print(f"Indexed {size:,} passages in {seconds:.0f} s: {size / seconds:,.0f} a second", flush=True)
            print(f"Search, median: {await median_ms(app.search, questions):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("url")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.home, arguments.set, arguments.url))
