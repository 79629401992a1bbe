"""In a symbol font, a letter's code stands for a symbol: `m` in Symbol is the μ of μg."""

import re

from library_of_context.documents.marks import UNKNOWN

_SYMBOLS = {
    "Symbol": dict(
        zip(
            "abcdefghiklmnopqrstuwxyzDFGLPQSWY-\xa3\xb3\xb1\xb4\xb8\xb9\xbb\xb0\xae\xb7\xa5",
            "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΨ−≤≥±×÷≠≈°→•∞",
            strict=True,
        )
    ),
    "Wingdings": dict(zip("\xfe\xfd\x78\xa8\x6f\x71\xfc\xfb\xe0", "☑☒☒☐☐☐✓✗→", strict=True)),
    "Wingdings 2": dict(zip("RST\xa3PO", "☑☒☒☐✓✗", strict=True)),
}
_PRIVATE_USE = 0xF000  # Office adds this to a symbol's code
_PRIVATE = re.compile("[\uf000-\uf0ff]")
_PRIVATE_OR_LETTER = re.compile("[\uf000-\uf0ffA-Za-z]")


def symbol(font: str | None, code: int) -> str:
    return _SYMBOLS.get(font or "", {}).get(chr(code % _PRIVATE_USE), UNKNOWN)


def in_font(font: str | None, text: str, *, letters: bool = True) -> str:
    """What the text shows. Without `letters`, the font is used only for private-use codes."""
    if font not in _SYMBOLS:
        return text
    codes = _PRIVATE_OR_LETTER if letters else _PRIVATE
    return codes.sub(lambda found: symbol(font, ord(found[0])), text)
