"""How a transcript is split into words, and the one normalisation that transcripts, lexicons and tags share."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

from pyparaling.io.text import normalised

TAG = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}")
_TOKEN = re.compile(rf"{TAG.pattern}|[^\s<\[{{—\u200b]+")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_LOOK_ALIKES = str.maketrans(dict.fromkeys("’‘ʼ´", "'") | dict.fromkeys("‐‑", "-"))

_CURRENCIES = "$¢£¥€₩₪₴₹₺₽"
_SPOKEN_SIGNS = f"&%‰°§{_CURRENCIES}"
_PRICE = re.compile(rf"([{_CURRENCIES}])(\d.*)")
_PARTS = re.compile(rf"[{_SPOKEN_SIGNS}]|^-|[^-\s{_SPOKEN_SIGNS}]+")
_SIGNS_AMONG_PUNCTUATION = "&%‰§#@*"
_WITHIN_WORDS = f"'‘-‐‑_·׳״་{_SIGNS_AMONG_PUNCTUATION}"
# The marks in 3.14, 1,000, 10:30, 3/4 and e.g. do not end a word.
_JOINING_MARK = re.compile(r"(?<=\d)[.,:/](?=\d)|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")


def lookup_form(word: str) -> str:
    """The form in which words are compared.

    >>> lookup_form("D’Arc")
    "d'arc"
    """
    return normalised(_INVISIBLE.sub("", word)).translate(_LOOK_ALIKES).lower()


def tokens_of(text: str) -> list[str]:
    """The tags of a transcript, and its stretches of text between spaces."""
    return _TOKEN.findall(normalised(text).replace("’", "'"))


def split_at_punctuation(token: str) -> list[str]:
    """
    >>> split_at_punctuation("yes,no...well--it's-3.14")
    ['yes', 'no', 'well', "it's-3.14"]
    """
    token = re.sub("--+", " ", token)
    joining = {match.start() for match in _JOINING_MARK.finditer(token)}
    runs = groupby(enumerate(token), lambda pair: pair[0] not in joining and _separates(pair[1]))
    return ["".join(letter for _, letter in run) for is_separator, run in runs if not is_separator]


def _separates(letter: str) -> bool:
    category = unicodedata.category(letter)
    return letter in " |" or category in ("Cc", "Cs") or (category[0] == "P" and letter not in _WITHIN_WORDS)


def without_punctuation(token: str) -> str:
    """Remove what is not spoken from both ends. A sign is spoken if it stands alone or belongs to a number.

    >>> [without_punctuation(token) for token in ("(Yes!)", "$5,", "6%.", "&", "%uh", "…")]
    ['Yes', '$5', '6%', '&', 'uh', '']
    """
    kept = [index for index, letter in enumerate(token) if unicodedata.category(letter)[0] in "LMN"]
    if not kept:
        signs = [letter for letter in token if is_sign(letter)]
        return signs[0] if len(signs) == 1 and signs[0] in _SPOKEN_SIGNS else ""
    start, end = kept[0], kept[-1] + 1
    if token[start].isdigit() and start and token[start - 1] in f"§{_CURRENCIES}":
        start -= 1
    if token[kept[0]].isdigit() and token[:start] in ("-", "−"):
        start = 0
    if token[end - 1].isdigit() and end < len(token) and token[end] in f"%‰°{_CURRENCIES}":
        end += 1
    return token[start:end]


def in_spoken_order(word: str) -> str:
    """
    >>> in_spoken_order("$5")
    '5 $'
    """
    price = _PRICE.fullmatch(word)
    return f"{price[2]} {price[1]}" if price else word


def parts_of(word: str) -> list[str]:
    """The parts of a compound that a lexicon may list separately.

    >>> parts_of("well-known"), parts_of("$5")
    (['well', 'known'], ['5', '$'])
    """
    return _PARTS.findall(in_spoken_order(lookup_form(word)))


def is_sign(letter: str) -> bool:
    return unicodedata.category(letter)[0] == "S" or letter in _SIGNS_AMONG_PUNCTUATION


def signs_in(text: str) -> Counter[str]:
    return Counter(filter(is_sign, text))
