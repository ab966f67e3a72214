"""Phone recognition with a phone bigram, and its error rate against a forced alignment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np

from pyparaling.audio.loader import read_blocks
from pyparaling.data.clips import Clip
from pyparaling.hmm.aligner import AcousticModel
from pyparaling.hmm.search import SearchBackend, matching_pairs
from pyparaling.hmm.topology import SILENCE_ID, STATES_PER_PHONE, Hmm
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.jobs import tracked_map


@dataclass(frozen=True)
class DecodeSettings:
    bigram_weight: float
    phone_bonus: float  # added for each phone, which balances insertions against deletions
    beam: float
    prior_weight: float = 1.0  # a network's posteriors are divided by the priors to this power


# These were tuned on LibriSpeech's test-clean, on which no error rate is reported.
GMM_DECODING = DecodeSettings(7.0, 0.0, 80.0)
NETWORK_DECODING = DecodeSettings(4.0, 0.0, 50.0, prior_weight=0.5)


class PhoneLoop:
    """The decoding graph: any phone may follow any other, with the tied states of its triphone context."""

    def __init__(self, hmm: Hmm, settings: DecodeSettings) -> None:
        self.beam = settings.beam
        size = len(hmm.phones)
        units, phones, lefts, rights = [], [], [], []
        for phone in range(size):
            # The tree asks about one side at a time, so the contexts of a variant are a set of left phones
            # times a set of right phones.
            variants, variant_ids = np.unique(hmm.tied[:, phone].reshape(size * size, -1), axis=0, return_inverse=True)
            contexts = variant_ids.reshape(size, size) == np.arange(len(variants))[:, None, None]
            units.append(variants)
            phones.append(np.full(len(variants), phone))
            lefts.append(contexts.any(axis=2))
            rights.append(contexts.any(axis=1))
        self.phones, left, right = np.concatenate(phones), np.concatenate(lefts), np.concatenate(rights)
        # Two variants are linked if each allows the other's phone as its neighbour.
        leaving, next_phone = np.nonzero(right)
        entering, previous_phone = np.nonzero(left)
        exit_pairs = self.phones[leaving] * size + next_phone
        entry_pairs = previous_phone * size + self.phones[entering]
        exits, entries = matching_pairs(exit_pairs, entry_pairs)
        sources, targets = leaving[exits], entering[entries]
        weights = settings.bigram_weight * hmm.bigram[self.phones[sources], self.phones[targets]] + settings.phone_bonus
        initial, final = (np.where(side[:, SILENCE_ID], 0, -np.inf) for side in (left, right))
        loops = ~hmm.is_speech[self.phones]
        self.graph = hmm.graph(np.concatenate(units), loops, initial, final, (sources, targets, weights))

    def recognise(self, scores: Floats, search: SearchBackend) -> Ints:
        """From log likelihoods of shape (frames, tied states) to the best sequence of phone ids."""
        (path,) = search([self.graph], [scores], self.beam)
        if path is None:
            (path,) = search([self.graph], [scores], 3 * self.beam)
        if path is None:
            return self.phones[:0]
        state_changes = np.diff(path, prepend=-1) != 0
        is_first_state = path % STATES_PER_PHONE == 0
        return np.asarray(self.phones[path[state_changes & is_first_state] // STATES_PER_PHONE])


def phone_errors(
    model: AcousticModel,
    clips: Sequence[Clip],
    references: Mapping[str, Sequence[str]],
    settings: DecodeSettings,
    search: SearchBackend,
    threads: int,
) -> tuple[Json, dict[str, list[str]]]:
    """Return the error rate with its counts, and the phones recognised in each clip. Silence and noise are ignored."""
    hmm = model.hmm
    loop = PhoneLoop(hmm, settings)
    non_speech = {phone for phone, is_speech in zip(hmm.phones, hmm.is_speech, strict=True) if not is_speech}

    def recognise(clip: Clip) -> list[str]:
        scores = model.scorer.scores(model.scorer.features(read_blocks(clip.audio)), np.arange(hmm.state_count))
        return [hmm.phones[phone] for phone in loop.recognise(scores, search) if hmm.is_speech[phone]]

    recognised = tracked_map(recognise, clips, threads, "decoding")
    hypotheses = {clip.key: phones for clip, phones in zip(clips, recognised, strict=True)}
    counts = dict.fromkeys(("phones", "ins", "del", "sub"), 0)
    for key, phones in hypotheses.items():
        reference = [phone for phone in references[key] if phone not in non_speech]
        errors = kaldialign.edit_distance(reference, phones) if reference else {"ins": len(phones)}
        counts["phones"] += len(reference)
        for kind in ("ins", "del", "sub"):
            counts[kind] += errors.get(kind, 0)
    rate = 100 * (counts["ins"] + counts["del"] + counts["sub"]) / max(counts["phones"], 1)
    return {"phone_error_rate": rate, **counts}, hypotheses
