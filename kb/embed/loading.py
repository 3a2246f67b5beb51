"""Finds the quickest way to run a model, exporting it on first use."""

import logging
import os
import re
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from askloop.config.errors import Outage
from askloop.config.settings import Embedding
from askloop.kb.embed.model import Model
from askloop.store.locks import file_lock

log = logging.getLogger(__name__)

EXPORT_FORMAT = 1


class Models:
    """Loads each model when it is first needed, so that commands which need none start quickly."""

    def __init__(self, settings: Embedding) -> None:
        self._settings = settings
        self._loaded: dict[str, Model] = {}
        self._loading = threading.Lock()

    def get(self, name: str) -> Model:
        if name not in self._loaded:
            with self._loading:
                if name not in self._loaded:
                    model = self._load(name)
                    model.name = name
                    self._loaded[name] = model
        return self._loaded[name]

    def _load(self, name: str) -> Model:
        model, _, url = name.partition(" at http")
        if url:
            from askloop.kb.embed.remote import RemoteModel

            return RemoteModel(model, f"http{url}", self._settings)
        if self._settings.device == "cpu":
            folder = exported(name)
            if not (failure := folder / "failure.txt").exists():
                from askloop.kb.embed.runtime import ExportedModel

                return ExportedModel(folder)
            log.warning("%s runs on torch, which is slower: %s.", name, failure.read_text(encoding="utf-8"))

        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from askloop.kb.embed.original import OriginalModel

        try:
            return OriginalModel(name, self._settings.device)
        except (OSError, RuntimeError, AssertionError) as error:  # torch asserts that it was built with CUDA
            cause = str(error).splitlines()[0]
            raise Outage(f"Cannot run {name} on embedding.device {self._settings.device}: {cause}") from None


def exported(name: str) -> Path:
    """The model's folder in the user's cache, which all homes share."""
    label = re.sub(r"[^\w.-]", "-", Path(name).name)
    key = sha256(f"{EXPORT_FORMAT} {name}".encode()).hexdigest()[:8]
    folder = user_cache_path("askloop") / "models" / f"{label}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(Path(f"{folder}.lock")):
            if not folder.exists():
                _export(name, folder)
    return folder


def _export(name: str, folder: Path) -> None:
    log.info("Downloading and preparing %s. This happens once, and takes a minute or two.", name)
    scratch = Path(f"{folder}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    run = subprocess.run(
        [sys.executable, "-P", "-m", "askloop.kb.embed.export", name, scratch],
        env={"HF_HUB_DISABLE_TELEMETRY": "1", **os.environ},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if run.returncode:
        shutil.rmtree(scratch)
        cause = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
        raise Outage(
            f"Cannot load the embedding model {name}. Check embedding.model and the network: {cause}"
        )
    scratch.rename(folder)
