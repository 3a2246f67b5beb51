import datetime
import io
import os
import zipfile
from contextlib import closing

import docx
import office_oxide
import openpyxl
import pypdfium2
import pytest
from fpdf import FPDF

from askloop.config.settings import Limits
from askloop.kb.read import ocr
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.formats import read
from askloop.kb.read.logs import redact
from askloop.kb.read.worker import Worker
from tests.helpers import write_pdf


@pytest.fixture
def passages(tmp_path):
    def passages(name, content=None):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [chunk for chunks in read(path, Limits()).documents.values() for chunk in chunks]

    return passages


def test_markdown(passages):
    code = "```sh\n# not a heading\n\nrun\n```"
    text = (
        "---\ntitle: x\n---\n- [Setup](#setup)\n\n# Drive\n## Setup\n"
        "See **the** [guide](https://example.com/g): 2*3*4, __init__, <token>.\n\n"
        f"{code}\n## Codes\n| Code | Meaning |\n|-|-|\n| E1 | a \\| b |\n"
    )
    setup, row = passages("a.MD", text)
    assert (setup.heading, setup.place) == ("Drive > Setup", "line 8")
    assert setup.body == "See the guide (https://example.com/g): 2*3*4, __init__, <token>.\n\n" + code
    assert row.body == "Code | Meaning\nE1 | a | b"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_text_in_the_encodings_that_people_save(passages, encoding):
    text = "伺服驱动器的保修期为两年。\r\n请保留购买发票。"
    assert [chunk.body for chunk in passages("a.txt", text.encode(encoding))] == [text.replace("\r", "")]


def test_pdf_passages_have_their_page_and_no_furniture(passages, tmp_path):
    contents = "Contents\n" + "\n".join(f"Chapter {n} . . . . . . . . {n}" for n in range(2, 7))
    pages = [contents, *(f"Alarm ALM-{1000 + n} means fault {'abcde'[n - 2]}." for n in range(2, 7))]
    write_pdf(tmp_path / "a.pdf", [f"Acme manual\n{text}" for text in pages], footer="Page {} of 6")
    first, *rest = passages("a.pdf")
    assert "Chapter" not in first.body
    assert [(chunk.place, chunk.body) for chunk in rest] == [
        (f"page {n}", text) for n, text in enumerate(pages[1:], 2)
    ]


@pytest.fixture
def scanned(tmp_path):
    with pypdfium2.PdfDocument(
        write_pdf(tmp_path / "source.pdf", ["Replace the filter every month."])
    ) as source:
        picture = source[0].render(scale=2).to_pil()
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="A cover with text.")
    pdf.add_page()
    pdf.image(picture, 0, 0, 210)
    pdf.output(tmp_path / "scan.pdf")
    return tmp_path / "scan.pdf"


def test_a_scanned_page_is_reported_without_ocr(scanned, monkeypatch):
    monkeypatch.setattr(ocr, "available", lambda: False)
    reading = read(scanned, Limits())
    assert "page 2; needs OCR" in reading.problem and len(reading.documents[""]) == 1


@pytest.mark.skipif(not ocr.available(), reason="needs the ocr extra: pip install '.[ocr]'")
def test_a_scanned_page_is_read_with_ocr(scanned):
    reading = read(scanned, Limits())
    assert not reading.problem and "Replace the filter" in reading.documents[""][1].body


def test_word(passages, tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.add_heading("Wiring", 1)
    for step in ("Switch off", "Unplug"):
        document.add_paragraph(step, style="List Number")
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0))
    for (row, column), text in {
        (0, 0): "Port",
        (0, 1): "Pin",
        (1, 0): "CN1",
        (1, 1): "*007*",
        (2, 1): "1.10",
    }.items():
        table.cell(row, column).text = text
    document.save(tmp_path / "a.docx")
    assert [chunk.text for chunk in passages("a.docx")] == [
        "Wiring\n1. Switch off\n2. Unplug",
        "Wiring\nPort | Pin\nCN1 | *007*",
        "Wiring\nPort | Pin\nCN1 | 1.10",
    ]


def test_slides(passages, tmp_path):
    slides = office_oxide.PptxWriter()
    for title, text in (("Safety", "Wear gloves."), ("Cleaning", "Use a dry cloth.")):
        slides.set_slide_title(slide := slides.add_slide(), title)
        slides.add_slide_text(slide, text)
    slides.save(tmp_path / "a.pptx")
    assert [(c.place, c.text) for c in passages("a.pptx")] == [
        ("slide 1", "Safety\nWear gloves."),
        ("slide 2", "Cleaning\nUse a dry cloth."),
    ]


def test_excel_cells_read_as_they_are_shown_however_long_the_sheet(passages, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Parts"
    for row in (["Price list"], [], ["Part", "Discount", "Since"], *([f"p{n}", n] for n in range(10_010))):
        sheet.append(row)
    sheet.append(["007", 0.5, datetime.date(2024, 3, 4)])
    sheet.cell(sheet.max_row, 2).number_format = "0%"
    book.create_sheet("Salaries").sheet_state = "hidden"
    book["Salaries"].append(["secret"])
    book.save(tmp_path / "a.xlsx")
    last = passages("a.xlsx")[-1]
    assert (last.heading, last.place, last.quote) == (
        "Parts",
        "row 10014",
        "Part: 007\nDiscount: 50%\nSince: 2024-03-04",
    )


@pytest.mark.parametrize(
    "content",
    [
        'Question,Answer\nHow long?,"Two years, at most"\nOpen?,\n',
        "sep=;\nOur FAQ\n\n;;\n;QUESTION ;answer\n;How long?;Two years, at most\n",
        "答案（必填）\t问题\nTwo years, at most\tHow long?\n".encode("utf-16"),
    ],
)
def test_a_sheet_of_questions_and_answers_is_one_entry_a_row(passages, content):
    entries = [chunk for chunk in passages("faq.csv", content) if chunk.quote]
    assert [(entry.body, entry.quote) for entry in entries] == [("How long?\nTwo years, at most",) * 2]


HTML = """<html><body><nav><a href="/">Home</a></nav><ul><li><a href="/pricing">Pricing</a></li></ul>
<h1>Setup</h1><p>Set a*b*c, see <a href="https://example.com/x">this</a>.</p><pre><code>x &lt; 1</code></pre>
<script>track()</script><footer>Cookies</footer></body></html>"""


@pytest.mark.parametrize("page", ["{}", "<ul><li>Ratings{}</li></ul>"])
@pytest.mark.parametrize("to_the_end", [99, 0])
def test_an_html_cell_belongs_to_each_row_that_it_spans(passages, page, to_the_end):
    table = f"""<table><caption>Supply</caption><tr><th>Model<th>Mode<th>Voltage
    <tr><td rowSpan="2">SD-200<td><code>idle</code><td rowspan="{to_the_end}">24 V
    <tr><td>run | jog<tr><td>SD-400<td>boost</table>"""
    text = "\n".join(chunk.text for chunk in passages("a.html", page.format(table)))
    for row in ("SD-200 | `idle` | 24 V", "SD-200 | run | jog | 24 V", "SD-400 | boost | 24 V"):
        assert row in text


def test_html_and_epub(passages):
    book = io.BytesIO()
    with zipfile.ZipFile(book, "w") as archive:
        archive.writestr(
            "META-INF/container.xml", '<container><rootfile full-path="b/book.opf"/></container>'
        )
        archive.writestr(
            "b/book.opf", '<package><item id="1" href="a%20b.xhtml"/><itemref idref="1"/></package>'
        )
        archive.writestr("b/a b.xhtml", HTML)
    expected = ["Setup\nSet a*b*c, see this (https://example.com/x).\n\n```\nx < 1\n```"]
    assert [chunk.text for chunk in passages("a.html", HTML)] == expected
    assert [chunk.text for chunk in passages("a.epub", book.getvalue())] == expected


@pytest.mark.parametrize("codes", [("0", "-3"), ("0x0A", "0xFF"), ("E-101", "E-102")])
def test_a_table_of_codes_with_no_header_does_not_take_its_first_row_for_one(passages, codes):
    rows = [[codes[0], "OK", "All is well."], [codes[1], "JAM", "The tray is stuck."]]
    html = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    assert [chunk.text for chunk in passages("a.html", f"<table>{html}</table>")] == list(
        map(" | ".join, rows)
    )


def test_a_log_is_read_in_overlapping_windows_with_traces_whole(passages):
    lines = [f"2025-01-01 10:00:{n:02} INFO request {n} served for ann@example.com" for n in range(40)]
    trace = [
        "2025-01-01 10:01:00 ERROR boom",
        "java.io.IOException: disk",
        *(f"\tat a.B.c{n}(B.java)" for n in range(80)),
    ]
    windows = passages("app.log.1", "\n".join(lines + trace))
    ranges = [tuple(map(int, window.place.split()[1].split("-"))) for window in windows]
    assert ranges[0][0] == 1 and ranges[-1][1] == 122 and ranges[1][0] <= ranges[0][1]
    assert "\n".join(trace) in windows[-1].body and "ann@" not in windows[0].body


@pytest.mark.parametrize(
    "line",
    [
        "password=hunter22 next",
        '{"api_key": "hunter22 x"}',
        "DB_PASSWORD: 'hunter22'",
        "Authorization: Basic hunter22",
        "GET /x?access_token=hunter22&a=1",
        "postgres://app:hunter22@db/x",
        "ALTER USER a PASSWORD 'hunter22'",
        "using sk-ant-hunter22hunter22",
        "密码：hunter22",
        "secretKey=hunter22",
        "<password>hunter22</password>",
        r'{"password":"ab\"hunter22"}',
        'Cookie: a="b"; sid=hunter22',
        "mysql -uroot -phunter22",
        "用户hunter22@example.com登录",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter22\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_in_logs_are_redacted(line):
    assert "hunter22" not in redact(line) and redact(line).count("\n") == line.count("\n")


def test_ordinary_words_are_not_redacted():
    line = "max_tokens=4096 token_count=17 bypass=true pk_customer_orders; unexpected token: '}'"
    assert redact(line) == line


def test_a_log_is_one_whatever_its_name_or_last_byte(passages):
    lines = "2025-01-01 10:00:00 ERROR 登录失败 password=hunter22\n" * 5
    for name, content in (("server_log.txt", lines), ("cut.log", (lines + "中").encode()[:-1])):
        assert passages(name, content)[0].body.startswith(
            "2025-01-01 10:00:00 ERROR 登录失败 password=[redacted]"
        )


def test_what_only_looks_like_furniture_stays(passages, tmp_path):
    body = "\n".join(["Text."] * 8)
    pages = [f"Error {100 + n}\n{body}\nDisconnect the power." for n in range(1, 5)]
    write_pdf(tmp_path / "a.pdf", [*pages, "Voltage ........ 230\nSpeed ........ 6000\nWeight ........ 12"])
    *errors, specification = passages("a.pdf")
    assert all(f"Error {100 + n}" in c.body and "Disconnect" in c.body for n, c in enumerate(errors, 1))
    assert specification.body == "Voltage: 230\nSpeed: 6000\nWeight: 12"
    steps = '<ol><li><a href="/login">Log in</a> (top right)<li><a href="fw.bin">Firmware</a></ol>'
    steps += "10<sup>3</sup>"
    assert passages("a.html", steps)[0].body == "1. Log in (/login) (top right)\n2. Firmware (fw.bin)\n\n10^3"


@pytest.mark.parametrize(
    ("content", "bodies"),
    [
        ("Voltage,230 V\nWeight,12 kg", ["Voltage | 230 V", "Weight | 12 kg"]),
        ("Code,Cause\nE1,Hot\n\nPart,Price\nFan,10", ["Code | Cause\nE1 | Hot", "Part | Price\nFan | 10"]),
        ("Path,Query,Response\n/users,id,", ["Path | Query | Response\n/users | id"]),
        ("Limit,Unit\n40°C ±5µm,x".encode("cp1252"), ["Limit | Unit\n40°C ±5µm | x"]),
    ],
)
def test_tables_with_no_header_two_headers_or_names_like_an_faqs(passages, content, bodies):
    assert [chunk.body for chunk in passages("a.csv", content)] == bodies


def test_a_title_heads_every_passage_and_is_none_itself(passages):
    assert [c.text for c in passages("a.md", "W3 manual\n\n# Filter\nChange it.")] == [
        "W3 manual > Filter\nChange it."
    ]


def test_each_refusal_names_its_cause_and_the_worker_goes_on(tmp_path):
    write_pdf(tmp_path / "locked.pdf", ["x"], password="secret")
    with zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(3 * 2**20))
    files = {
        "locked.pdf": (None, "password-protected"),
        "bomb.docx": (None, "unpacks to more than 2 MB"),
        "big.txt": (b"x" * 2**21, "larger than 1 MB"),
        "a.exe": (b"x", "not a supported format"),
        "a.jsonl": (b'{"id": 1, "text": "x"}\n{"id": 2,', "line 2 is not valid JSON"),
        "open.csv": (b'a,b\n1,"x\n2,y\n', "never closed"),
        **{f"torn.{suffix}": (b"junk", "corrupt") for suffix in ("pdf", "docx", "pptx", "xlsx", "epub")},
    }
    with closing(Worker(Limits(file_mb=1, unpacked_mb=2))) as worker:
        for name, (content, cause) in files.items():
            if content:
                (tmp_path / name).write_bytes(content)
            with pytest.raises(Unreadable, match=cause):
                worker.read(tmp_path / name)
        (tmp_path / "blank.md").write_text(" \n")
        assert "empty" in worker.read(tmp_path / "blank.md").problem


def test_a_reader_that_crashes_or_hangs_costs_one_file(tmp_path):
    (good := tmp_path / "good.txt").write_text("fine")
    os.mkfifo(stuck := tmp_path / "stuck.txt")  # opening it never returns
    with closing(Worker(Limits(read_seconds=3))) as worker:
        worker.read(good)
        worker.kill()
        with pytest.raises(Unreadable, match="crashed"):
            worker.read(good)
        with pytest.raises(Unreadable, match="not read within 3 s"):
            worker.read(stuck)
        assert worker.read(good).documents[""][0].body == "fine"
