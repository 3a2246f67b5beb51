"""Runs an exported model on ONNX Runtime, without torch."""

import ctypes
import json
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports home by default, and reads this on import

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from askloop.kb.embed.model import Model, Vectors

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ExportedModel(Model):
    """Texts run one at a time: nothing is padded, and no vector depends on its neighbours in a batch."""

    batch = 16 * CORES

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._prompts = json.loads((folder / "export.json").read_text(encoding="utf-8"))["prompts"]
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        _release_free_memory()  # parsing the vocabulary leaves about 90 MB of it
        self._table = np.load(folder / "tokens.npy", mmap_mode="r")  # only the rows in use take memory
        self._quick = self._session(threads=min(CORES, 4))
        self._asking = 0
        self._quiet = threading.Condition()

    def embed_questions(self, texts: list[str]) -> Vectors:
        with self._quiet:
            self._asking += 1
        try:
            return np.stack([self._run(self._quick, self._prompts["query"] + text) for text in texts])
        finally:
            with self._quiet:
                self._asking -= 1
                self._quiet.notify_all()

    def embed_passages(self, texts: list[str]) -> Vectors:
        session = self._steady

        def embed(text: str) -> Vectors:
            with self._quiet:  # questions go first, but cannot starve an ingest
                self._quiet.wait_for(lambda: not self._asking, timeout=0.2)
            return self._run(session, self._prompts["document"] + text)

        with ThreadPoolExecutor(CORES) as pool:
            return np.stack(list(pool.map(embed, texts)))

    @cached_property
    def _steady(self) -> onnxruntime.InferenceSession:
        """A text for each core gets more done than all cores on one text."""
        return self._session(threads=1)

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(self._folder / "model.onnx", options, ["CPUExecutionProvider"])

    def _run(self, session: onnxruntime.InferenceSession, text: str) -> Vectors:
        tokens = self._table[self._tokenizer.encode(text).ids].astype(np.float32)
        vector: Vectors = session.run(None, {"tokens": tokens[None]})[0][0]
        return vector


def _release_free_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
