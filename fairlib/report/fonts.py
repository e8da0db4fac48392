"""Find installed fonts for the letters in user text, or name the fonts to install."""

import unicodedata
from typing import NamedTuple

_BUNDLED_SCRIPTS = ("Latin", "Greek", "Cyrillic")  # Typst and Matplotlib bundle their fonts.
_CJK_SCRIPTS = ("CJK", "HANGUL", "HIRAGANA", "KATAKANA", "HALFWIDTH", "FULLWIDTH", "IDEOGRAPHIC")


class FontCoverage(NamedTuple):
    """The installed font files that a text needs, and advice if some letters have no font."""

    files: list[str]
    advice: str | None


def find_font_coverage(text: str) -> FontCoverage:
    """Find fonts for the letters of ``text`` that the bundled fonts lack.

    Examples
    --------
    >>> find_font_coverage("Zoë, Ζωή, Зоя")
    FontCoverage(files=[], advice=None)
    """
    letters = filter(str.isalpha, set(text))
    missing = {letter for letter in letters if _get_script(letter) not in _BUNDLED_SCRIPTS}
    if not missing:
        return FontCoverage([], None)
    import typst
    from fontTools.ttLib import TTFont

    files = []
    for font in typst.Fonts(include_embedded_fonts=False).fonts():
        if missing and font.path:
            with TTFont(font.path, fontNumber=font.index, lazy=True) as file:
                character_map = file.getBestCmap() or {}
            if covered := {letter for letter in missing if ord(letter) in character_map}:
                files.append(font.path)
                missing -= covered
    return FontCoverage(files, _format_install_advice(missing) if missing else None)


def _get_script(letter: str) -> str:
    script = unicodedata.name(letter, "UNKNOWN").replace("-", " ").split()[0]
    return "CJK" if script in _CJK_SCRIPTS else script.title()


def _format_install_advice(letters: set[str]) -> str:
    scripts = set(map(_get_script, letters))
    fonts = " and ".join(f"Noto Sans {script}" for script in sorted(scripts))
    packages = {"fonts-noto-cjk" if script == "CJK" else "fonts-noto-core" for script in scripts}
    return (
        "No installed font has all the letters of the names, so some may show as boxes. "
        f"Install {fonts} (on Debian or Ubuntu: {' and '.join(sorted(packages))}) and run again."
    )
