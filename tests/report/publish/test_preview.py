import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

from fairlib.report.publish.kernels import NotebookRun
from fairlib.report.publish.preview import write_preview

SAMPLE_PATH = Path(__file__).with_name("sample.py")
MARKUP = '<u>x</u> $a$ $$b$$ \\(c\\) #emph[t] {ref}`z` ``` *y* -- "q" @k // www.a.org {{ v }} =1'
ROW_COUNT = 120


@pytest.fixture(scope="module")
def preview_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("preview")
    runs = [
        NotebookRun("first", SAMPLE_PATH, {"name": MARKUP}, title=MARKUP),
        NotebookRun("second", SAMPLE_PATH, {"rows": ROW_COUNT, "name": "W" * 45}, title=MARKUP),
    ]
    assert write_preview(runs, directory, title=MARKUP) == []
    return directory


@pytest.fixture(scope="module")
def pdf(preview_directory):
    return PdfReader(preview_directory / "preview.pdf")


def remove_whitespace(text):
    return re.sub(r"[\s\u200b]", "", text)


def test_user_text_is_escaped_in_html(preview_directory):
    for name in ("second.html", "index.html"):
        page = BeautifulSoup((preview_directory / "html" / name).read_text("utf-8"), "html.parser")
        assert page.u is None
        assert len(page.select(".math")) == 2
    for command in page.select(".rerun"):
        command.extract()
    # Title, heading, prose, caption, header, cell, note and the figure's caption.
    assert page.article.text.count(MARKUP) == 8
    assert page.article.img["alt"] == f"A line for {MARKUP}"


def test_user_text_is_escaped_in_pdf(pdf):
    assert pdf.metadata.title == MARKUP
    # Eight on the index page, and the second page's title in the table of contents.
    assert remove_whitespace(pdf.pages[0].extract_text()).count(remove_whitespace(MARKUP)) == 9


def test_pdf_contains_all_rows_and_columns(pdf):
    text = "\n".join(page.extract_text() for page in pdf.pages[1:])
    rows = re.findall(r"row(\d+)end(.*)", text)
    assert [int(number) for number, _ in rows] == list(range(ROW_COUNT))
    assert {len(values.split()) for _, values in rows[1:]} == {12}
    first_row = re.findall(r"−?\d+\.\d+†?", text[text.index("row0end") : text.index("row1end")])
    assert first_row[:4] == ["0.00†", "9.99", "−14.29", "−14.29"]
    assert len(first_row) == 24


def test_pdf_contains_toc_numbering_math_and_references(pdf):
    text = "".join(page.extract_text() for page in pdf.pages)
    for expected in ("Contents", "Table 4", "Figure 2", "𝜏", "Erasmus University"):
        assert expected in text
    assert "frac" not in text
    assert sum(len(page.images) for page in pdf.pages) >= 2
