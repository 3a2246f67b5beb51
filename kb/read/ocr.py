"""Reads scanned pages. It needs the `ocr` extra, whose models come with the package."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

SIZES = (2000, 1100)  # pixels on the longer side. At the first, the detector can miss a lone line.


def available() -> bool:
    return find_spec("rapidocr") is not None


def read_page(page: Any) -> str:
    for size in SIZES:
        if lines := _engine()(page.render(scale=size / max(page.get_size())).to_numpy()).txts:
            return "\n".join(lines)
    return ""


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    return RapidOCR()
