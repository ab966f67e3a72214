"""ROUGE-N recall (Lin 2004): the share of a reference summary's n-grams that another summary also holds."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache


def words_of(text: str) -> list[str]:
    """Split text into lower-case runs of letters and digits, with no stemming and no stop list.

    Each Chinese, Japanese or Korean character counts as a word.

    >>> words_of("It's a T_V_, 你好!")
    ['it', 's', 'a', 't', 'v', '你', '好']
    """
    return "".join(map(_spaced, unicodedata.normalize("NFKC", text).casefold())).split()


def ngram_overlap(reference: Sequence[str], summary: Sequence[str], n: int) -> tuple[int, int]:
    """Return how many of the reference's n-grams the summary matches, and how many there are.

    >>> ngram_overlap("a b a b".split(), "b a c".split(), n=1)
    (2, 4)
    """
    wanted = _ngrams(reference, n)
    return (wanted & _ngrams(summary, n)).total(), wanted.total()


def _ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[first:] for first in range(n)), strict=False))


@cache
def _spaced(character: str) -> str:
    # Combining marks (M) belong to their word, but the \w of regular expressions leaves them out.
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    return f" {character} " if unicodedata.east_asian_width(character) == "W" else character
