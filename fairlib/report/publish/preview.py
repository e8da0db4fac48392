"""Build selected pages with the book's theme, without building the whole book."""

import io
import shutil
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace, patch_docutils

from fairlib.report.publish.kernels import NotebookRun
from fairlib.report.publish.pages import update_pages
from fairlib.report.publish.pdf import write_pdf

_REFERENCES_PAGE = "# References\n\n```{bibliography}\n```\n"


def write_preview(runs: Sequence[NotebookRun], output_directory: Path, *, title: str) -> list[str]:
    """Build pages as HTML and PDF. A reference to an omitted page becomes plain text.

    Parameters
    ----------
    runs : sequence of NotebookRun
        The pages to build. The first becomes the index page.
    output_directory : Path
        The directory for ``html/index.html`` and ``preview.pdf``.
    title : str
        The title in the sidebar and in the PDF's metadata.

    Returns
    -------
    list of str
        Sphinx's warnings.
    """
    runs = [replace(runs[0], page="index"), *runs[1:]]
    with TemporaryDirectory(prefix="fairlib-") as directory:
        source, html = Path(directory, "pages"), Path(directory, "html")
        update_pages(runs, source)
        pages = [run.page for run in runs[1:]]
        if any("{cite" in page.read_text("utf-8") for page in source.rglob("*.ipynb")):
            (source / "references.md").write_text(_REFERENCES_PAGE)
            pages.append("references")
        entries = ", ".join(f"{{file: {page}}}" for page in pages)
        subtrees = f"subtrees: [{{entries: [{entries}]}}]" if pages else ""
        (source / "_toc.yml").write_text(f"root: index\n{subtrees}")
        warnings = _build_html(source, html, title)
        ignore_unused = shutil.ignore_patterns("*.map", "locales", "search.html", "objects.inv")
        shutil.copytree(html, output_directory / "html", ignore=ignore_unused)
    write_pdf(output_directory / "html", output_directory / "preview.pdf", title=title)
    return warnings


def _build_html(source_directory: Path, html_directory: Path, title: str) -> list[str]:
    settings = {
        "extensions": ["myst_parser", "sphinx_external_toc", "fairlib.report.publish.extension"],
        "smartquotes": False,  # Preserves hyphens and quotes in users' names.
        "author": "fairlib",
        "html_title": "Preview",
        "html_theme": "sphinx_book_theme",
        "html_theme_options": {
            "logo": {"text": escape(title)},  # The theme inserts it as HTML.
            "home_page_in_toc": True,
            "use_download_button": False,
            "navbar_persistent": [],
            "disable_search": True,
        },
        "html_sidebars": {"**": ["navbar-logo.html", "sbt-sidebar-nav.html"]},
        "html_copy_source": False,
        "html_show_copyright": False,
        "html_use_index": False,
    }
    warnings = io.StringIO()
    with patch_docutils(), docutils_namespace():
        directories = (source_directory, None, html_directory, html_directory.with_name("doctrees"))
        app = Sphinx(*directories, "html", settings, status=None, warning=warnings)
        app.build()
    return warnings.getvalue().splitlines()
