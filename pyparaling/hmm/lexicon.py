"""From a transcript to the pronunciations of its words, by a lexicon, CMUdict or grapheme-to-phoneme conversion."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyparaling.hmm import spelling
from pyparaling.hmm.lexicon_file import read_pronunciations
from pyparaling.hmm.spelling import lookup_form
from pyparaling.hmm.topology import GARBAGE, NOISE, SILENCE
from pyparaling.io.text import read_pairs
from pyparaling.runtime.errors import InputError, import_extra, log, some_of

Phones = tuple[str, ...]
ENGLISH = "en"

# Words in parentheses, two numbers at the start, and times such as 00:01:02 or 1:02.5.
_NOTE = re.compile(r"\(+[^()\n]{1,40}\)+|^\s*\d[\d.]*\s+\d[\d.]*\s|(?<![\[<{\d:])\d+:\d\d[:.,]\d[\d.,]*")
_PLURALS = {" $": " dollars", " £": " pounds"}  # eSpeak NG reads these signs in the singular
_ARPABET = {
    ipa: phones
    for phones, spellings in {
        "AA": "ɑː ɑ ɑ̃", "AE": "æ a ææ", "AH": "ʌ ə ɐ", "AO": "ɔː ɔ oː o ɔ̃", "AW": "aʊ", "AY": "aɪ", "EH": "ɛ e",
        "ER": "ɜː ɚ", "EY": "eɪ", "IH": "ɪ ᵻ", "IY": "iː i iːː", "OW": "oʊ", "OY": "ɔɪ", "UH": "ʊ", "UW": "uː u",
        "AA R": "ɑːɹ", "AO R": "ɔːɹ oːɹ", "EH R": "ɛɹ", "IH R": "ɪɹ", "UH R": "ʊɹ", "AY ER": "aɪɚ", "AY AH": "aɪə",
        "IY AH": "iə", "AH L": "əl", "AH N": "n̩", "B": "b", "CH": "tʃ", "D": "d", "DH": "ð", "F": "f", "G": "ɡ",
        "HH": "h", "JH": "dʒ", "K": "k x", "L": "l ɬ", "M": "m", "N": "n", "NG": "ŋ", "P": "p", "R": "ɹ r",
        "S": "s", "SH": "ʃ", "T": "t ɾ ʔ", "TH": "θ", "V": "v", "W": "w", "Y": "j", "Z": "z", "ZH": "ʒ",
    }.items()
    for ipa in spellings.split()
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Word:
    spelling: str
    pronunciations: tuple[Phones, ...]
    origin: str  # lexicon, g2p, garbage, tag or unknown tag

    @property
    def is_tag(self) -> bool:
        return self.origin.endswith("tag")

    @property
    def is_out_of_vocabulary(self) -> bool:
        return self.origin in ("g2p", "garbage")


Transcripts = dict[str, list[Word]]  # by the clip's key


@dataclass(frozen=True)
class Lexicon:
    entries: Mapping[str, list[Phones]] = field(default_factory=dict)  # if empty: CMUdict for English, else only G2P
    language: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)  # the unit of each non-speech tag

    @property
    def non_speech_units(self) -> set[str]:
        return {SILENCE, GARBAGE, NOISE, *self.tags.values()}

    def transcribe(self, texts: Mapping[str, str], phones: Collection[str] | None = None) -> Transcripts:
        """The words of each text. If `phones` is given, pronunciations that need any other phone are not used."""
        entries = self.entries or (cmu_dictionary() if self.language == ENGLISH else {})
        lookup = _Lookup(entries, {lookup_form(tag): unit for tag, unit in self.tags.items()}, phones)
        tokens = {key: spelling.tokens_of(text) for key, text in texts.items()}
        counts = Counter(token for line in tokens.values() for token in line)
        words = {token: lookup.words(token) for token in counts}
        _warn_of_dropped_signs(counts, words)
        _warn_of_notes(texts.values(), lookup.tags)
        unknown = {word for found in words.values() for word in found if word.origin == "garbage"}
        guessed = self._guessed(unknown, phones)
        words = {token: [guessed.get(word, word) for word in found] for token, found in words.items()}
        return {key: [word for token in line for word in words[token]] for key, line in tokens.items()}

    def _guessed(self, unknown: Collection[Word], phones: Collection[str] | None) -> dict[Word, Word]:
        """The unknown words for which G2P gives a pronunciation in the model's phones, or else in the lexicon's."""
        if not self.language:
            return {}
        if phones is None and self.entries:
            phones = {phone for listed in self.entries.values() for pronunciation in listed for phone in pronunciation}
        forms = {word: spelling.in_spoken_order(lookup_form(word.spelling)) for word in unknown}
        distinct = sorted(set(forms.values()))
        guesses = dict(zip(distinct, guess(distinct, self.language), strict=True))
        usable = {form: own for form, own in guesses.items() if own and _fits(own, phones)}
        return {word: Word(word.spelling, (usable[form],), "g2p") for word, form in forms.items() if form in usable}


@dataclass(frozen=True)
class _Lookup:
    entries: Mapping[str, list[Phones]]
    tags: Mapping[str, str]
    phones: Collection[str] | None

    def words(self, token: str) -> list[Word]:
        """Punctuation splits a token only if the lexicon does not list it whole, as it may list `a.m.`."""
        if word := self._tag(token) or self._listed_word(token):
            return [word]
        pieces = spelling.split_at_punctuation(token)
        words = (self._tag(piece) or self._listed_word(piece) or self._unlisted_word(piece) for piece in pieces)
        return [word for word in words if word]

    def _tag(self, token: str) -> Word | None:
        bare = lookup_form(spelling.without_punctuation(token))
        if unit := self.tags.get(lookup_form(token)) or self.tags.get(bare):
            return Word(token, self._unit(unit), "tag")
        if not spelling.TAG.fullmatch(token):
            return None
        if listed := self._listed(token):
            return Word(token, listed, "tag")
        if bare == "unk":
            return Word(token, self._unit(GARBAGE), "tag")
        return Word(token, self._unit(NOISE), "unknown tag")

    def _listed_word(self, token: str) -> Word | None:
        if listed := self._listed(token):
            return Word(token, listed, "tag" if listed == ((SILENCE,),) else "lexicon")
        bare = spelling.without_punctuation(token)
        for form in (bare, f"'{bare}", f"{bare}'", f"{bare}.") if bare else ():
            if lookup_form(form) in lookup_form(token) and (listed := self._listed(form)):
                return Word(form, listed, "lexicon")
        return None

    def _unlisted_word(self, token: str) -> Word | None:
        bare = spelling.without_punctuation(token)
        if not bare:
            return None
        parts = [self._listed(part) for part in spelling.parts_of(bare)]
        if parts and all(parts):
            return Word(bare, (tuple(phone for part in parts for phone in part[0]),), "lexicon")
        return Word(bare, self._unit(GARBAGE), "garbage")

    def _listed(self, word: str) -> tuple[Phones, ...]:
        form = lookup_form(word)
        listed = self.entries.get(form) or self.entries.get(form.upper().lower(), [])  # in capitals, ß is SS
        return tuple(dict.fromkeys(pronunciation for pronunciation in listed if _fits(pronunciation, self.phones)))

    def _unit(self, unit: str) -> tuple[Phones, ...]:
        """Silence stands in for a non-speech unit that the model lacks."""
        return ((unit if _fits((unit,), self.phones) else SILENCE,),)


def cmu_dictionary() -> dict[str, list[Phones]]:
    """CMUdict in 39 phones, without stress."""
    entries: dict[str, list[Phones]] = {}
    text = re.sub(r"\(\d\)| *#.*|(?<=[A-Z])\d", "", import_extra("cmudict", "g2p").dict_string())
    for word, *phones in map(str.split, text.splitlines()):
        entries.setdefault(word, []).append(tuple(phones))
    return entries


def guess(words: Sequence[str], language: str) -> list[Phones]:
    """A pronunciation for each word, empty where there is none. English is in CMUdict's phones, the rest in IPA."""
    if not words:
        return []
    loader = import_extra("espeakng_loader", "g2p")
    phonemizer = import_extra("phonemizer", "g2p")
    wrapper = phonemizer.backend.espeak.wrapper.EspeakWrapper
    wrapper.set_library(loader.get_library_path())
    wrapper.set_data_path(loader.get_data_path())
    voice = {ENGLISH: "en-us", "fr": "fr-fr"}.get(language, language)
    if not phonemizer.backend.EspeakBackend.is_supported_language(voice):
        raise InputError(f"--language: eSpeak NG has no language {language!r}; use a code such as de, hu or es")
    quiet = logging.Logger("espeak", logging.ERROR)
    backend = phonemizer.backend.EspeakBackend(voice, language_switch="remove-flags", logger=quiet)
    separator = phonemizer.separator.Separator(phone=" ", word="\t")
    if language == ENGLISH:
        words = [re.sub(r"(?<!^1) [$£]$", lambda sign: _PLURALS[sign[0]], word) for word in words]
    spoken = ["".join(backend.phonemize([word], separator, strip=True)).split() for word in words]
    if language == ENGLISH:
        return [tuple(" ".join(_ARPABET.get(phone, "") for phone in phones).split()) for phones in spoken]
    return [tuple(phones) for phones in spoken]


def read_lexicon(path: Path, encoding: str = "utf-8", digits_are_phones: bool = False) -> dict[str, list[Phones]]:
    """The pronunciations of each word, by its lookup form. With `digits_are_phones`, `1` is never a probability."""
    entries: dict[str, list[Phones]] = {}
    for word, phones in read_pronunciations(path, encoding, digits_are_phones):
        pronunciation = tuple(phone.upper() if phone in ("sil", "spn", "nsn") else phone for phone in phones)
        if form := lookup_form(re.sub(r"(?<=.)\(\d+\)$", "", word)):
            entries.setdefault(form, []).append(pronunciation)
    return entries


def read_tags(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    pairs = read_pairs(path, encoding)
    if wrong := [tag for tag, unit in pairs.items() if len(unit.split()) != 1]:
        raise InputError(f"{path}: write a tag, a space and one unit on each line; correct that of {some_of(wrong)}")
    return {lookup_form(tag): unit for tag, unit in pairs.items()}


def report_origins(transcripts: Transcripts) -> dict[str, int]:
    """Log and return how many words took their pronunciation from each source."""
    words = [word for line in transcripts.values() for word in line]
    counts = dict(Counter(word.origin for word in words).most_common())
    log.info("pronunciations: %s", ", ".join(f"{count} by {origin}" for origin, count in counts.items()) or "none")
    for origin, message in (
        ("garbage", "words with no pronunciation are aligned as noise; add them to --lexicon"),
        ("unknown tag", "tags that --tags does not list are aligned as noise"),
    ):
        if names := Counter(word.spelling for word in words if word.origin == origin):
            log.warning("%s: %s", message, some_of(name for name, _ in names.most_common()))
    if empty := [key for key, line in transcripts.items() if not line]:
        log.warning("%d empty transcript(s) are aligned as silence: %s", len(empty), some_of(empty))
    return counts | {"empty transcripts": len(empty)}


def _warn_of_dropped_signs(counts: Mapping[str, int], words: Mapping[str, list[Word]]) -> None:
    dropped: Counter[str] = Counter()
    for token, count in counts.items():
        lost = spelling.signs_in(token) - spelling.signs_in("".join(word.spelling for word in words[token]))
        dropped.update({sign: times * count for sign, times in lost.items()})
    if dropped:
        log.warning(
            "%d sign(s) in the transcripts are not aligned; write them as words if they are spoken: %s",
            dropped.total(),
            some_of((f"{sign} ({times})" for sign, times in dropped.most_common()), 12),
        )


def _warn_of_notes(texts: Iterable[str], tags: Collection[str]) -> None:
    notes = Counter(note.strip() for text in texts for note in _NOTE.findall(text) if lookup_form(note) not in tags)
    if notes:
        log.warning(
            "the transcripts hold parentheses, times or sample numbers, which are aligned as speech; "
            "delete those that are not spoken, or put them in [brackets]: %s",
            some_of(note for note, _ in notes.most_common()),
        )


def _fits(pronunciation: Phones, phones: Collection[str] | None) -> bool:
    return phones is None or all(phone in phones for phone in pronunciation)
