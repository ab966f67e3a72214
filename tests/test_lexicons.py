"""Lexicons, and the words that a transcript is split into."""

import numpy as np
import pytest

from pyparaling.hmm.aligner import load_lexicon, save_lexicon
from pyparaling.hmm.lexicon import Lexicon, cmu_dictionary, read_lexicon, read_tags
from pyparaling.runtime.errors import InputError


@pytest.fixture
def lexicon(tmp_path):
    def read(text):
        (tmp_path / "lexicon.txt").write_text(text, "utf-8")
        return read_lexicon(tmp_path / "lexicon.txt")

    return read


@pytest.fixture(scope="module")
def english():
    lexicon = Lexicon(cmu_dictionary(), "en")
    return lambda text: lexicon.transcribe({"a": text})["a"]


def first_phones(words):
    return " ".join(phone for word in words for phone in word.pronunciations[0])


def test_random_lexicons_keep_their_phones_and_lose_their_numbers(lexicon):
    random = np.random.default_rng(0)
    for _ in range(200):
        entries = {f"w{n}": [tuple(random.choice(list("129ablt"), random.integers(1, 5)).tolist())] for n in range(12)}
        entries["tyl"] = [("t", "1", "l")]
        columns, separator = random.choice([0, 1, 4]), random.choice([" ", "\t"])
        lines = []
        for word, (phones,) in entries.items():
            numbers = [*random.choice(["1", "1.0", "0.25", "1e-05"], 2), *random.choice(["1", "2", "1.3"], 2)]
            lines.append(separator.join([word, *numbers[:columns], " ".join(phones)]))
        assert lexicon("\n".join(lines)) == entries, lines


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("öl 1 2 l\nda 1 d a", "2 l"),
        ("öl 1.0 9 l", "9 l"),
        ("öl 2 l\nda d a", "2 l"),
        ("öl\t2\tl\nda\td\ta", "2 l"),
        ("öl\t1\t2 l\nda\td a\nja\tj a", "2 l"),
        ("öl 1 2 l\nda 0.5 d a\n<unk> spn", "2 l"),
        ("öl 1 0.0 0.0 0.0 2 l", "2 l"),
        ("öl\t0,5\t2 l", "2 l"),
        ("öl 1 l\nda d a\nja j a", "1 l"),
        ("öl 1 5 7\nda 4 1\nja 3 1", "1 5 7"),
    ],
)
def test_a_digit_is_a_probability_or_a_phone(lexicon, text, phones):
    assert lexicon(text)["öl"] == [tuple(phones.split())]


def test_a_stored_lexicon_is_read_as_it_was_written(tmp_path):
    stored = Lexicon({"ym": [("1", "m")], "das": [("1", "0.0", "d")]})
    save_lexicon(stored, tmp_path)
    assert load_lexicon(tmp_path) == stored


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("das,d a s\nda,d a", "CSV"),
        ('"das"\t"d a s"', "quotation marks"),
        ("das 0.5", "no phones"),
        ("a\t1\ta\nb\tNaN\tb e\nc\t0.5\tc e", "line 2: 'NaN' stands"),
        (";;;", "no words"),
    ],
)
def test_a_file_that_is_no_lexicon_is_refused(lexicon, text, cause):
    with pytest.raises(InputError, match=cause):
        lexicon(text)


def test_the_second_word_of_a_phrase_is_not_a_phone(lexicon, caplog):
    assert lexicon("new\tn u\nnew york\tn u j o k\nyork\tj o k")["new"] == [("n", "u")]
    assert "new york" in caplog.text


@pytest.mark.parametrize("listed", ["d’é-a", "D'e\u0301‐a", "dʼé-a"])
@pytest.mark.parametrize("typed", ["d’é-a", "“D'É-A,”", "d´e\u0301‑a", "d'é\u00ad-a"])
def test_lexicon_and_transcript_share_one_normalisation(lexicon, listed, typed):
    assert first_phones(Lexicon(lexicon(f"{listed} d e a")).transcribe({"a": typed})["a"]) == "d e a"


def test_tags_share_that_normalisation(tmp_path):
    (tmp_path / "tags.txt").write_text("<L’Rire> LAUGH\n", "utf-8")
    words = Lexicon({"a": [("a",)]}, tags=read_tags(tmp_path / "tags.txt")).transcribe({"a": "a<l'rire>,a"})["a"]
    assert first_phones(words) == "a LAUGH a"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("yes,no...maybe well--then north–south", "yes no maybe well then north south"),
        ("yes.No!and/or;so…(oh)well—no，yes", "yes No and or so oh well no yes"),
        ("at 10:30 a.m., 1,000 or 3.14,well-known it's", "at 10:30 a.m. 1,000 or 3.14 well-known it's"),
        ("bread & milk rose 6% to $5. -3 20€", "bread & milk rose 6% to $5 -3 20€"),
    ],
)
def test_punctuation_separates_words(english, text, words):
    found = english(text)
    assert [word.spelling for word in found] == words.split()
    assert {word.origin for word in found} <= {"lexicon", "g2p"}


def test_signs_are_spoken_or_counted(english, caplog):
    assert first_phones(english("& 6% $5")) == "AE N D S IH K S P ER S EH N T F AY V D AA L ER Z"
    assert "not aligned" not in caplog.text
    assert [word.spelling for word in english("one + one + %uh")] == ["one", "one", "uh"]
    assert "3 sign(s)" in caplog.text
    assert "+ (2), % (1)" in caplog.text


def test_a_lexicon_can_give_signs_their_phones(lexicon):
    words = Lexicon(lexicon("5 f\n$ d\n+ p")).transcribe({"a": "$5 + &"})["a"]
    assert first_phones(words) == "f d p SPN"
