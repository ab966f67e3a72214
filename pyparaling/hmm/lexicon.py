"""From a transcript to the ways in which each of its words may sound."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import normalised, read_lines, read_pairs
from pyparaling.hmm.g2p import ENGLISH, Phones, cmu_dictionary, guess
from pyparaling.hmm.topology import GARBAGE, NOISE, SILENCE

log = logging.getLogger(__name__)

_TAG = r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}"
_TOKEN = re.compile(rf"{_TAG}|[^\s<\[{{—]+")
_PROBABILITY = re.compile(r"\d+\.\d+(e-?\d+)?")


@dataclass(frozen=True, slots=True)
class Word:
    spelling: str
    pronunciations: tuple[Phones, ...]
    origin: str  # lexicon, g2p, garbage, tag or unknown tag

    @property
    def is_tag(self) -> bool:
        return self.origin.endswith("tag")


@dataclass(frozen=True)
class Lexicon:
    entries: Mapping[str, list[Phones]] = field(default_factory=dict)  # none: CMUdict for English, else G2P alone
    language: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)  # non-speech events: tag → unit

    @property
    def non_speech_units(self) -> set[str]:
        return {SILENCE, GARBAGE, NOISE, *self.tags.values()}

    def transcribe(self, texts: Mapping[str, str], phones: Collection[str] | None = None) -> dict[str, list[Word]]:
        """Each text's words. With `phones`, a pronunciation that needs any other is not used."""
        entries = self.entries or (cmu_dictionary() if self.language == ENGLISH else {})
        tokens = {key: _TOKEN.findall(normalised(text).replace("’", "'")) for key, text in texts.items()}
        distinct = {token for line in tokens.values() for token in line}
        words = {token: self._look_up(token, entries, phones) for token in distinct}
        missing = sorted({word.spelling.lower() for word in words.values() if word and word.origin == "garbage"})
        guesses = dict(zip(missing, guess(missing, self.language), strict=True)) if self.language else {}
        if phones is None and self.entries:
            phones = {phone for ways in self.entries.values() for way in ways for phone in way}
        for token, word in words.items():
            guessed = guesses.get(word.spelling.lower()) if word and word.origin == "garbage" else None
            if word and guessed and _fits(guessed, phones):
                words[token] = Word(word.spelling, (guessed,), "g2p")
        return {key: [word for token in line if (word := words[token])] for key, line in tokens.items()}

    def _look_up(self, token: str, entries: Mapping[str, list[Phones]], phones: Collection[str] | None) -> Word | None:
        def listed(spelling: str) -> tuple[Phones, ...]:
            return tuple(dict.fromkeys(way for way in entries.get(spelling.lower(), []) if _fits(way, phones)))

        bare = _without_punctuation(token)
        tag = next((name for name in (token.lower(), bare.lower()) if name in self.tags), None)
        if tag or re.fullmatch(_TAG, token):
            unit = self.tags[tag] if tag else GARBAGE if bare.lower() == "unk" else NOISE
            ways = (not tag and listed(token)) or ((unit if _fits((unit,), phones) else SILENCE,),)
            return Word(token, ways, "tag" if tag or listed(token) or unit == GARBAGE else "unknown tag")
        if ways := listed(token):
            return Word(token, ways, "tag" if ways == ((SILENCE,),) else "lexicon")
        if not bare:
            return None
        if ways := listed(bare):
            return Word(bare, ways, "lexicon")
        parts = [listed(part) for part in bare.split("-") if part]
        if all(parts):
            return Word(bare, (tuple(phone for part in parts for phone in part[0]),), "lexicon")
        return Word(bare, ((GARBAGE if _fits((GARBAGE,), phones) else SILENCE,),), "garbage")


def read_lexicon(path: Path, encoding: str = "utf-8") -> dict[str, list[Phones]]:
    """A word and its phones on each line, as Kaldi, CMUdict and the Montreal Forced Aligner write them."""
    entries: dict[str, list[Phones]] = {}
    for place, line in read_lines(path, encoding):
        if line.startswith(";;;"):
            continue
        word, *phones = normalised(line).partition(" # ")[0].split()
        while phones and _PROBABILITY.fullmatch(phones[0]):
            del phones[0]
        if not phones:
            raise InputError(f"{place}: the word {word!r} has no phones; add them or delete the line")
        spoken = tuple(phone.upper() if phone in ("sil", "spn", "nsn") else phone for phone in phones)
        entries.setdefault(re.sub(r"(?<=.)\(\d+\)$", "", word).lower(), []).append(spoken)
    if not entries:
        raise InputError(f"{path}: holds no words")
    return entries


def read_tags(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    pairs = read_pairs(path, encoding)
    if wrong := [tag for tag, unit in pairs.items() if len(unit.split()) != 1]:
        raise InputError(f"{path}: write a tag and one unit on each line; {some_of(wrong)} is not so")
    return {normalised(tag).lower(): unit for tag, unit in pairs.items()}


def report_origins(transcripts: Mapping[str, list[Word]]) -> dict[str, int]:
    words = [word for line in transcripts.values() for word in line]
    counts = dict(Counter(word.origin for word in words).most_common())
    log.info("pronunciations: %s", ", ".join(f"{count} by {origin}" for origin, count in counts.items()) or "none")
    for origin, message in (
        ("garbage", "words with no pronunciation"),
        ("unknown tag", "tags that --tags lacks"),
    ):
        if names := Counter(word.spelling for word in words if word.origin == origin):
            log.warning("%s, taken as noise: %s", message, some_of(name for name, _ in names.most_common()))
    if empty := [key for key, line in transcripts.items() if not line]:
        log.warning("%d empty transcript(s), taken as silence: %s", len(empty), some_of(empty))
    return counts | {"empty transcripts": len(empty)}


def _fits(way: Phones, phones: Collection[str] | None) -> bool:
    return phones is None or all(phone in phones for phone in way)


def _without_punctuation(token: str) -> str:
    kept = [index for index, letter in enumerate(token) if unicodedata.category(letter)[0] in "LMN"]
    return token[kept[0] : kept[-1] + 1] if kept else ""
