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
Shape = tuple[str, int | None]  # a line less its page number, and that number less the page

MARGIN = 0.12  # of the page's height
PAGE_OFFSET = 40  # the most by which a printed page number differs from the page's place in the file

_LEADER = re.compile(r"(?:[.·…] ?){5,}\s*(\d+|[ivx]+)(?:, \d+)*$")
_CONTENTS = re.compile(r"(?i)(?:table of )?contents|index|目\s*录|索\s*引")
_PAGE_NUMBER = re.compile(r"(?i)(?:page|第)?\W*\d+\W*(?:(?:of|/) ?\d+|页.{0,8})?")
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
        pages, margins, scanned = [], [], []
        for number, page in enumerate(pdf, 1):
            layer = page.get_textpage()
            text = layer.get_text_range()
            across, height = page.get_size()
            bands = ((0, MARGIN * height), ((1 - MARGIN) * height, height))
            margins.append(
                "".join("".join(layer.get_text_bounded(0, low, across, high) for low, high in bands).split())
            )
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
    return [Content(_blocks(_without_furniture(pages, margins), outline), warnings=warnings)]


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


def _without_furniture(pages: list[list[str]], margins: list[str]) -> list[list[str]]:
    """Drop contents entries, page numbers, and running headers and footers."""
    edges = [
        {
            i: _shapes(lines[i], page)
            for i in {0, 1, len(lines) - 2, len(lines) - 1}
            if 0 <= i < len(lines) and "".join(lines[i].split()) in margins[page]
        }
        for page, lines in enumerate(pages)
    ]
    seen = Counter(shape for edge in edges for shape in set().union(*edge.values()))
    met: set[Shape] = set()
    for lines, edge in zip(pages, edges, strict=True):
        often = {
            i: {s for s in shapes if seen[s] >= (max(3, len(pages) / 2) if s[1] is None else 3)}
            for i, shapes in edge.items()
        }
        last = len(lines) - 1
        for i in sorted(edge, reverse=True):
            outermost = i in (0, last) or (i == 1 and often.get(0)) or (i == last - 1 and often.get(last))
            # A header's first appearance stays: it often names the product.
            if outermost and (often[i] & met or (often[i] and _PAGE_NUMBER.fullmatch(lines[i]))):
                del lines[i]
            met |= often[i]
    return [_without_contents(lines, page, len(pages)) for page, lines in enumerate(pages)]


def _shapes(line: str, page: int) -> set[Shape]:
    """Only a page number may differ between two headers, or table rows would pass for them."""
    numbers = re.finditer(r"(?<![\w-])\d{1,5}(?![\w-])", line, re.ASCII)
    counted = {(line[: n.start()] + "#" + line[n.end() :], int(n[0]) - page) for n in numbers}
    return {(line, None), *(shape for shape in counted if abs(shape[1]) <= PAGE_OFFSET)}


def _without_contents(lines: list[str], page: int, pages: int) -> list[str]:
    """Dots also lead to the values of a specification. Those do not count up through the pages."""
    entries = {i: leader[1] for i, line in enumerate(lines) if (leader := _LEADER.search(line[-80:]))}
    numbers = [int(number) for number in entries.values() if number.isdigit()]
    is_index = len(numbers) > 15 and page > 0.9 * pages
    paged = len(numbers) > 2 and max(numbers) <= pages and (is_index or numbers == sorted(numbers))
    if not (entries and (paged or any(map(_CONTENTS.fullmatch, lines[:5])))):
        return [re.sub(r" ?(?:[.·…] ?){5,}", ": ", line) for line in lines]
    first, last = min(entries), max(entries)
    wrapped = 2 * len(entries) > last - first  # then the lines between belong to entries too
    return [line for i, line in enumerate(lines) if not (i in entries or (wrapped and first < i < last))]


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
