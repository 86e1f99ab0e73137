"""Fonts for names in scripts that matplotlib's own font lacks, such as Japanese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text


def supply_fonts(ax: Axes) -> None:
    """Give each text of `ax` installed fonts to fall back on, if it needs any. Without one, matplotlib warns."""
    for text in ax.findobj(lambda artist: isinstance(artist, Text) and not artist.get_text().isascii()):
        assert isinstance(text, Text)
        needed = frozenset(filter(str.isprintable, text.get_text()))
        if lacking := needed - _supported(font_manager.findfont(text.get_fontproperties()), needed):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_families(lacking)])))


@cache
def _families(lacking: frozenset[str]) -> list[str]:
    """Few families that have these characters between them."""
    # Matplotlib's last resort has a box for every character.
    unfit = (".", "Last Resort", "LastResort")
    regular = (own for own in _installed() if own.style == "normal" and own.weight in (400, "normal"))
    files = {own.name: own.fname for own in regular if not own.name.startswith(unfit)}
    found = {name: _supported(files[name], lacking) for name in sorted(files)}
    families = []
    while found and lacking & found[best := max(found, key=lambda name: len(lacking & found[name]))]:
        families.append(best)
        lacking -= found[best]
    return families


@cache
def _installed() -> list[font_manager.FontEntry]:
    """Matplotlib lists the fonts only once, so it misses one that was installed for the sake of these names."""
    manager = font_manager.fontManager
    for file in set(font_manager.findSystemFonts()) - {own.fname for own in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(file)
    return manager.ttflist


def _supported(file: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return frozenset()
    return frozenset(own for own in characters if font.get_char_index(ord(own)))
