"""The degradations that a student hears, applied to a whole batch on the training device.

Rooms, babble and noises come from banks that are made once, so that a GPU does not wait for them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.augment import degradations
from pyparaling.augment.degradations import Degradation, Degrader, Random, rms
from pyparaling.nnet.shapes import FRAME_SAMPLES
from pyparaling.runtime.arrays import Floats

_BANK_SIZE, _NOISE_SECONDS, _ROOM_SECONDS = 400, 5, 1
_SIZE_STEP = 32  # in frames: few sizes of FFT need few plans
_MU, _CODEC_LEVEL = 255, 0.07  # the RMS at which speech enters the codec


class Mix(NamedTuple):
    """A `Degradation`, with its room and its sounds taken from the banks. The defaults leave an example clean."""

    room: int = -1
    starts: tuple[int, int] = (0, 0)  # of babble and of noise
    levels: tuple[float, float] = (0.0, 0.0)  # their RMS
    gains: Floats = Degradation().gains
    bits: int = 0  # of µ-law at a telephone's sample rate, or 0 for no telephone


class Banks:
    def __init__(self, voices: Sequence[Floats], degrader: Degrader, random: Random) -> None:
        """`sounds` holds three banks: babble of `voices`, synthetic noise, and any noise."""
        length, count = _NOISE_SECONDS * SAMPLE_RATE, min(_BANK_SIZE, len(voices))
        sounds = [degradations.babble_of(voices, length, random) for _ in range(count)]
        sounds += [
            noise(length, random) for noise in (degradations.synthetic_noise, degrader.noise) for _ in range(count)
        ]
        self.sounds, self._size = np.concatenate([sound / rms(sound) for sound in sounds]), count * length
        self.rooms = np.zeros((count, _ROOM_SECONDS * SAMPLE_RATE), np.float32)
        for row in self.rooms:
            response = degrader.room(random)
            response = response[np.abs(response).argmax() :][: len(row)]
            row[: len(response)] = response

    def mix(self, drawn: Degradation, level: float, random: Random) -> Mix:
        """`level` is the RMS of the speech, without any pauses."""
        babble, noise = (bank * self._size + int(random.integers(self._size)) for bank in (0, 2 - drawn.is_floor))
        room = int(random.integers(len(self.rooms))) if drawn.room else -1
        levels = level * 10 ** (-drawn.babble / 20), level * 10 ** (-drawn.noise / 20)
        return Mix(room, (babble, noise), levels, drawn.gains, degradations.CODEC_BITS.get(drawn.codec, 0))


class BatchDegrader:
    def __init__(self, banks: Banks, device: torch.device) -> None:
        self._sounds = torch.from_numpy(banks.sounds).view(-1, FRAME_SAMPLES).to(device)
        self._rooms = torch.from_numpy(banks.rooms).to(device)
        self._telephone = torch.from_numpy(degradations.TELEPHONE_GAINS)[None].to(device)

    def __call__(self, samples: Tensor, lengths: Tensor, mixes: Sequence[Tensor]) -> Tensor:
        """`samples` holds int16 examples end to end, and `lengths` their frames. The result keeps their timing."""
        rooms, starts, levels, gains, bits = mixes
        audio = _Examples(samples.view(-1, FRAME_SAMPLES) / torch.iinfo(torch.int16).max, lengths)
        dry, responses = audio.rms(audio.frames), self._rooms[rooms[rooms >= 0]]
        audio.filter(rooms >= 0, lambda size: torch.fft.rfft(responses, size), self._rooms.shape[1])
        audio.frames *= dry / audio.rms(audio.frames)
        for start, level in zip(starts.T, levels.float().T, strict=True):
            sound = self._sounds[(start[audio.ids] // FRAME_SAMPLES + audio.positions) % len(self._sounds)]
            audio.frames.addcmul_(sound, level[audio.ids, None] / audio.rms(sound))
        filtered = (gains != 1).any(dim=1)
        audio.filter(filtered, lambda size: _at_bins(gains[filtered], size))
        rows = (bits > 0)[audio.ids]
        scales = (_CODEC_LEVEL / audio.rms(audio.frames))[rows]
        # Zeros between the samples, and then a low-pass filter, bring them back to 16 kHz.
        narrow = _mu_law(audio.frames[rows, ::2] * scales, bits[audio.ids[rows], None]) * (2 / scales)
        audio.frames[rows] = nn.functional.pad(narrow[..., None], (0, 1)).flatten(1)
        audio.filter(bits > 0, lambda size: _at_bins(self._telephone, size))
        return audio.frames.flatten()


class _Examples:
    def __init__(self, frames: Tensor, lengths: Tensor) -> None:
        """`frames` has shape (frames, FRAME_SAMPLES)."""
        self.frames, self._lengths = frames, lengths
        self.ids = torch.repeat_interleave(lengths)
        self.positions = torch.arange(len(frames), device=frames.device) - (lengths.cumsum(0) - lengths)[self.ids]

    def rms(self, frames: Tensor) -> Tensor:
        """That of each frame's example, with shape (frames, 1)."""
        energies = frames.new_zeros(len(self._lengths)).index_add(0, self.ids, frames.norm(dim=1).square())
        return (energies / (self._lengths * FRAME_SAMPLES)).sqrt().clamp(min=1e-9)[self.ids, None]

    def filter(self, chosen: Tensor, spectra: Callable[[int], Tensor], tail_samples: int = FRAME_SAMPLES) -> None:
        """Multiply the spectra of the chosen examples by `spectra` of the FFT's size."""
        if not chosen.any():
            return
        rows, least = chosen[self.ids], int(self._lengths[chosen].max()) + tail_samples // FRAME_SAMPLES
        places = (chosen.cumsum(0) - 1)[self.ids[rows]], self.positions[rows]
        padded = self.frames.new_zeros(int(chosen.sum()), least + -least % _SIZE_STEP, FRAME_SAMPLES)
        padded[places] = self.frames[rows]
        product = torch.fft.rfft(padded.flatten(1)).mul_(spectra(padded[0].numel()))
        self.frames[rows] = torch.fft.irfft(product).view_as(padded)[places]


def _at_bins(gains: Tensor, size: int) -> Tensor:
    bins: Tensor = nn.functional.interpolate(gains[None], size // 2 + 1, mode="linear", align_corners=True)
    return bins[0]


def _mu_law(samples: Tensor, bits: Tensor) -> Tensor:
    steps = 2.0 ** (bits - 1) / float(np.log1p(_MU))
    return ((_MU * samples.abs().clamp(max=1)).log1p().mul(steps).round() / steps).expm1().copysign(samples) / _MU
