"""Test the examples and links in the README and docs/.

Blocks marked ``python``, ``pycon`` or ``bash`` run in order, in an empty directory. Blocks marked
``py`` or ``sh`` (installation, clusters and long runs) are not executed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
RUNNER_SCRIPT = """
import doctest, subprocess
namespace = {{"__name__": "__main__"}}
for language, code in {blocks!r}:
    if language == "python":
        exec(code, namespace)
    elif language == "bash":
        subprocess.run(["bash", "-ec", code], check=True)
    else:
        test = doctest.DocTestParser().get_doctest(code, namespace, "example", None, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
        assert not runner.run(test, clear_globs=False).failed
        namespace = test.globs
"""


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def get_code_blocks(page, *languages):
    return [(token.info, token.content) for token in parse_tokens(page) if token.info in languages]


def get_examples(page):
    return get_code_blocks(page, "python", "pycon", "bash")


@pytest.mark.parametrize("page", list(filter(get_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "notebooks").symlink_to(ROOT / "notebooks")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [sys.executable, "-c", RUNNER_SCRIPT.format(blocks=get_examples(page))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "FAIRLIB_CACHE": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_and_image_targets_exist(page):
    inline = [child for token in parse_tokens(page) for child in token.children or []]
    urls = [child.attrGet("href") or child.attrGet("src") for child in inline]
    paths = [url.partition("#")[0] for url in urls if url and "://" not in url]
    assert [path for path in paths if not (page.parent / path).exists()] == []


def test_documented_make_targets_exist():
    text = "\n".join(code for page in PAGES for _, code in get_code_blocks(page, "sh"))
    targets = set(re.findall(r"^make ([a-z]+)", text, re.MULTILINE))
    assert {"book", "test"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True)


def test_no_page_installs_fairlib_by_name():
    """The name belongs to an unrelated package, and this project is not on a package index."""
    pattern = re.compile(r"pip install [\"']?fairlib(?!-report(\[.*\])? @)")
    assert [page.name for page in PAGES if pattern.search(page.read_text("utf-8"))] == []
