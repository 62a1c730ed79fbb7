"""Text as terms. The databases' own parsers differ, and neither divides Chinese or Japanese, so they get these."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from shared.words import runs

ANYWHERE, IN_TAGS, IN_KEY = "a", "t", "k"
MOST_QUERIED = 32
LONGEST_WORD = 40
LONGEST_STEM = 6

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ie[sd]|e[sdn]|(?<!s)s|[aeioy])$|(?<=[а-я]{3})(?:[аеиоуыьюя]+[вмх]?и?)$")
_DOUBLED = re.compile(r"(?<=[a-z]{2}([a-z]))\1$")
_EMPTY_WORDS = (
    "a an and are as at be by can did do does for from had has have how i if in is it me my of on or our please s so "
    "t that the this to us was we were what when where which who why will with would you your"
)
_EMPTY = frozenset(_EMPTY_WORDS.split())


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    """Most languages inflect at the end, so the start of a word stands for its other forms."""
    return _DOUBLED.sub("", _ENDING.sub("", word))[:LONGEST_STEM] if word.isalpha() else word


def _weighted(found: Iterable[tuple[str, str]]) -> Iterator[tuple[str, float]]:
    for stretch, word in found:
        if word:
            yield word[:LONGEST_WORD], 0.5
            yield _stem(word[:LONGEST_WORD]), 0.5
        yield from ((first + second, 1) for first, second in pairwise(stretch))
        # A Han character or a Hangul syllable can be a word, and a kana or a Thai letter is none.
        yield from ((each, 0.3) for each in stretch if each >= "\u3400" or len(stretch) == 1)


def indexed(agent_id: str, key: str, tags: Iterable[str], text: str) -> str:
    """Each term starts with its agent's id, so that no agent's search reads another's entries."""
    in_key, in_tags, in_text = ({term for term, _ in _weighted(runs(each))} for each in (key, " ".join(tags), text))
    fields = ((IN_KEY, in_key), (IN_TAGS, in_tags), (ANYWHERE, in_key | in_tags | in_text))
    return " ".join(f"{agent_id}{field}{term}" for field, terms in fields for term in terms)


def queried(text: str) -> dict[str, float]:
    """Each term with its weight. Of too many, the longest are kept, as they tend to say most."""
    found = list(dict.fromkeys(runs(text)))
    weights: defaultdict[str, float] = defaultdict(float)
    for term, weight in _weighted([each for each in found if each[1] not in _EMPTY] or found):
        weights[term] = min(1, weights[term] + weight)
    return {term: weights[term] for term in sorted(weights, key=lambda term: -len(term.encode()))[:MOST_QUERIED]}
