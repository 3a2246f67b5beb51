"""Reads scanned pages. It needs the `ocr` extra, whose models come with the package."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

SCALE = 200 / 72  # 200 dots an inch
MOST_PIXELS = 4000  # on the longer side


def available() -> bool:
    return find_spec("rapidocr") is not None


def read_page(page: Any) -> str:
    image = page.render(scale=min(SCALE, MOST_PIXELS / max(page.get_size()))).to_numpy()
    return "\n".join(_engine()(image).txts or ())


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    return RapidOCR()
