"""PDF: paragraphs rebuilt from lines, headings from the outline, page furniture dropped."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium

from askloop.config.language import HAN
from askloop.kb.read import ocr
from askloop.kb.read.blocks import Block, Content, Unreadable
from askloop.kb.text import fold, width

Outline = dict[int, list[tuple[int, str]]]  # by page: level and title

_LEADER = re.compile(r"(?:[.·…] ?){5,}\s*(?:\d+|[ivx]+)(?:, \d+)*$")  # a line of the contents or the index
_CODE = re.compile(r"^[#$]|^\S+ ?= |[{}]$|\);$")
_ITEM = re.compile(r"[-•●▪◦*]|\(?\d+[.)、）]|0x[0-9A-Fa-f]|[A-Z]+-?\d{2,}\b")
_SECTION_NUMBER = re.compile(r"^(?:(?:appendix|chapter) )?(?:\d+|[a-z])(?:\.\d+)*\.? ")
_ENDS_CHINESE = re.compile(f"[{HAN}，、；：。]$")


def read_pdf(path: Path) -> list[Content]:
    try:
        pdf = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise Unreadable("password-protected" if locked else "corrupt, or not a PDF") from None
    with pdf:
        pages, scanned = [], []
        for number, page in enumerate(pdf, 1):
            text = page.get_textpage().get_text_range()
            if _is_scanned(page, text):
                recognised = ocr.read_page(page) if ocr.available() else ""
                text = recognised or text
                scanned += [] if recognised else [number]
            # PDFium marks a hyphen at the end of a line. Before a capital or a digit, it was a real one.
            text = re.sub("\ufffe(?=[a-z])", "", text).replace("\ufffe", "-")
            pages.append([line.strip() for line in text.splitlines() if line.strip()])
            page.close()
        outline = _outline(pdf)
    remedy = "OCR found no text" if ocr.available() else "needs OCR (the ocr extra)"
    warnings = [f"no text layer on {_pages(scanned)}; {remedy}"] if scanned else []
    return [Content(_blocks(_without_furniture(pages), outline), warnings=warnings)]


def _is_scanned(page: pdfium.PdfPage, text: str) -> bool:
    """A picture with no text, or one that fills the page under no more than a stamp or a page number."""
    if len(text.strip()) > 40:
        return False
    bounds = [image.get_bounds() for image in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area > (0.8 * page.get_width() * page.get_height() if text.strip() else 0))


def _pages(numbers: list[int]) -> str:
    present = set(numbers)
    firsts = [n for n in numbers if n - 1 not in present]
    lasts = [n for n in numbers if n + 1 not in present]
    ranges = (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return f"page{'s' * (len(numbers) > 1)} {', '.join(ranges)}"


def _outline(pdf: pdfium.PdfDocument) -> Outline:
    outline: Outline = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (index := target.get_index()) is not None:
            outline[index + 1].append((bookmark.level + 1, bookmark.get_title()))
    return outline


def _without_furniture(pages: list[list[str]]) -> list[list[str]]:
    """Drop contents entries, page numbers, and running headers and footers."""

    def shapes(line: str, page: int) -> set[tuple[str, int]]:
        # Only a number that counts up with the pages may differ, or table rows would pass for headers.
        numbers = re.finditer(r"(?<![\w-])\d{1,5}(?![\w-])", line, re.ASCII)
        return {(line, 0), *((line[: n.start()] + "#" + line[n.end() :], int(n[0]) - page) for n in numbers)}

    def edges(lines: list[str]) -> set[int]:
        return {i for i in (0, 1, len(lines) - 2, len(lines) - 1) if 0 <= i < len(lines)}

    seen = Counter(
        shape
        for page, lines in enumerate(pages)
        for shape in set().union(*(shapes(lines[i], page) for i in edges(lines)))
    )
    kept: set[tuple[str, int]] = set()
    for page, lines in enumerate(pages):
        for i in sorted(edges(lines), reverse=True):
            line = lines[i]
            common = {
                s for s in shapes(line, page) if seen[s] >= (3 if s[0] != line else max(3, len(pages) / 2))
            }
            # A header's first appearance stays: it often names the product.
            if common & kept or (common and line.isdigit()):
                del lines[i]
            kept |= common
    return list(map(_without_contents, pages))


def _without_contents(lines: list[str]) -> list[str]:
    entries = [i for i, line in enumerate(lines) if _LEADER.search(line[-80:])]
    if entries and 2 * len(entries) > entries[-1] - entries[0]:  # the lines between are entries that wrapped
        return lines[: entries[0]] + lines[entries[-1] + 1 :]
    return [line for i, line in enumerate(lines) if i not in entries]


def _blocks(pages: list[list[str]], outline: Outline) -> Iterator[Block]:
    for number, lines in enumerate(pages, 1):
        place = f"page {number}"
        full = 0.8 * sorted(map(width, lines))[len(lines) * 3 // 4] if lines else 0
        start = 0
        for level, title in outline.get(number, []):
            at = next((i for i in range(start, len(lines)) if _bare(lines[i]) == _bare(title)), None)
            if at is not None:
                yield from _paragraphs(lines[start:at], full, place)
                start = at + 1
            yield Block(title if at is None else lines[at], "heading", place, level)
        yield from _paragraphs(lines[start:], full, place)


def _bare(title: str) -> str:
    return re.sub(r"[\W_]", "", _SECTION_NUMBER.sub("", fold(title)))


def _paragraphs(lines: list[str], full: float, place: str) -> Iterator[Block]:
    """A line that fills the column runs on. A short one ends its paragraph or stands alone."""
    text = ""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        wrapped = (width(line) >= max(full, 30) or following[:1].islower()) and not _ITEM.match(following)
        if wrapped and not (_CODE.search(line) or _CODE.search(following)):
            text += line if _ENDS_CHINESE.search(line) else line + " "
        elif line.endswith((".", "。")):
            yield Block(text + line, place=place)
            text = ""
        else:
            text += line + "\n"
    yield Block(text, place=place)
