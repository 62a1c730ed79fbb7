"""Words in any script, including those that put no space between them."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose particles are joined to their words.
UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003134f"
)
# `\w` leaves out the vowel signs of the scripts of India.
_LETTER = rf"[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]"
_RUNS = re.compile(rf"([{UNSPACED}]+)|((?:{_LETTER})+)")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad\u200c\u200d]")


def runs(text: str) -> list[tuple[str, str]]:
    """Each is a stretch of an unspaced script and "", or "" and a word. Case, accents and widths are folded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return _RUNS.findall(text.lower())


def spaced(text: str) -> str:
    """With a space around each word, and around each character of an unspaced script."""
    return "".join(f" {word or ' '.join(stretch)}" for stretch, word in runs(text)) + " "
