"""Phone recognition with a bigram, and its error rate against a forced alignment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.audio import read_blocks
from pyparaling.base.jobs import tracked_map
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip
from pyparaling.hmm.aligner import AcousticModel
from pyparaling.hmm.graph import matching_pairs
from pyparaling.hmm.topology import SILENCE_ID, STATES_PER_PHONE, Hmm
from pyparaling.hmm.viterbi import SearchBackend


@dataclass(frozen=True)
class DecodeSettings:
    bigram_weight: float
    phone_bonus: float  # added for each phone, which balances insertions against deletions
    beam: float
    prior_weight: float = 1.0  # the power of the priors that divide a network's posteriors


# Chosen on speakers of LibriSpeech's test-clean, on whom no error rate is reported.
GMM_DECODING = DecodeSettings(7.0, 0.0, 80.0)
NETWORK_DECODING = DecodeSettings(4.0, 0.0, 50.0, prior_weight=0.5)


class PhoneLoop:
    """Any phone after any other, with the tied states that its neighbours call for."""

    def __init__(self, hmm: Hmm, settings: DecodeSettings) -> None:
        self.beam = settings.beam
        size = len(hmm.phones)
        units, phones, lefts, rights = [], [], [], []
        for phone in range(size):
            # The tree asks about one side at a time, so the contexts of a variant are a set of left phones
            # times a set of right phones.
            variants, which = np.unique(hmm.tied[:, phone].reshape(size * size, -1), axis=0, return_inverse=True)
            contexts = which.reshape(size, size) == np.arange(len(variants))[:, None, None]
            units.append(variants)
            phones.append(np.full(len(variants), phone))
            lefts.append(contexts.any(axis=2))
            rights.append(contexts.any(axis=1))
        self.phones, left, right = np.concatenate(phones), np.concatenate(lefts), np.concatenate(rights)
        (leaving, next_phone), (entering, last_phone) = np.nonzero(right), np.nonzero(left)
        i, j = matching_pairs(self.phones[leaving] * size + next_phone, last_phone * size + self.phones[entering])
        before, after = leaving[i], entering[j]
        weights = settings.bigram_weight * hmm.bigram[self.phones[before], self.phones[after]] + settings.phone_bonus
        initial, final = (np.where(side[:, SILENCE_ID], 0, -np.inf) for side in (left, right))
        loops = ~hmm.is_speech[self.phones]
        self.graph = hmm.graph(np.concatenate(units), loops, initial, final, (before, after, weights))

    def recognise(self, scores: Floats, search: SearchBackend) -> Ints:
        (path,) = search([self.graph], [scores], self.beam)
        if path is None:
            (path,) = search([self.graph], [scores], 3 * self.beam)
        if path is None:
            return self.phones[:0]
        entered = path[(np.diff(path, prepend=-1) != 0) & (path % STATES_PER_PHONE == 0)]
        return np.asarray(self.phones[entered // STATES_PER_PHONE])


def phone_errors(
    model: AcousticModel,
    clips: Sequence[Clip],
    references: Mapping[str, Sequence[str]],
    settings: DecodeSettings,
    search: SearchBackend,
    threads: int,
) -> tuple[Json, dict[str, list[str]]]:
    """The error counts, silence and noise left out, and the phones recognised in each clip."""
    hmm = model.hmm
    loop = PhoneLoop(hmm, settings)
    non_speech = {phone for phone, is_speech in zip(hmm.phones, hmm.is_speech, strict=True) if not is_speech}

    def recognise(clip: Clip) -> list[str]:
        scores = model.scorer.scores(model.scorer.features(read_blocks(clip.audio)), np.arange(hmm.state_count))
        return [hmm.phones[phone] for phone in loop.recognise(scores, search) if hmm.is_speech[phone]]

    heard = dict(zip((clip.key for clip in clips), tracked_map(recognise, clips, threads, "decoding"), strict=True))
    counts = dict.fromkeys(("phones", "ins", "del", "sub"), 0)
    for key, phones in heard.items():
        reference = [phone for phone in references[key] if phone not in non_speech]
        errors = kaldialign.edit_distance(reference, phones) if reference else {"ins": len(phones)}
        counts = {name: count + (errors | {"phones": len(reference)}).get(name, 0) for name, count in counts.items()}
    rate = 100 * (counts["ins"] + counts["del"] + counts["sub"]) / max(counts["phones"], 1)
    return {"phone_error_rate": rate, **counts}, heard
