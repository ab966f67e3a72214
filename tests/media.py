"""Makers of compressed audio and video, which need no program besides PyAV."""

import io
import struct

import av
import numpy as np
from support import RATE


class Pipe(io.BytesIO):
    """A muxer cannot go back in this to correct its header."""

    def seekable(self):
        return False


def chirp(seconds, rate=RATE):
    """A rising tone, so that no two parts are alike."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 600 * times / seconds) * times)).astype(np.float32)


def encode(samples, format, codec, rate=RATE, *, piped=False, video=False, options=None, quality=None):
    """Return the bytes of a file. `samples` has the shape (samples,) or (samples, channels)."""
    output = Pipe() if piped else io.BytesIO()
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[channels]
    with av.open(output, "w", format=format, container_options=options or {}) as media:
        pictures = media.add_stream("mpeg4", 5, width=16, height=16) if video else None
        stream = media.add_stream(codec, rate, layout=layout) if codec else None
        if stream and quality is not None:  # a variable bit rate
            stream.codec_context.qscale, stream.codec_context.global_quality = True, quality * 118
        elif stream:
            stream.bit_rate = 48000 * channels
        for number in range(5 if video else 0):
            picture = av.VideoFrame.from_ndarray(np.full((16, 16, 3), 40 * number, np.uint8))
            media.mux(pictures.encode(picture))
        if stream:
            frame = av.AudioFrame.from_ndarray(np.float32(samples).reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate, 0
            media.mux(stream.encode(frame))
        for used in filter(None, (pictures, stream)):
            media.mux(used.encode(None))
    return output.getvalue()


def amr(speech_frames, pause_frames):
    """AMR at 12.2 kbit/s with arbitrary content: speech, a pause as a phone sends it, and speech. A frame is 20 ms."""
    random = np.random.default_rng(0)
    speech = b"".join(b"\x3c" + random.bytes(31) for _ in range(speech_frames))
    return b"#!AMR\n" + speech + b"\x44" + bytes(5) + b"\x7c" * (pause_frames - 1) + speech


def shortened_sphere(integers, coding="pcm"):
    """A SPHERE file of 16-bit samples, compressed by version 1 of shorten without prediction."""
    bits = []

    def rice(value, width):
        bits.append("0" * (value >> width) + "1" + (format(value % (1 << width), f"0{width}b") if width else ""))

    def number(value):
        rice(value.bit_length(), 2)
        rice(value, value.bit_length())

    block = 256
    for field in (5, 1, block, 0, 0, 0):  # 16 bits, mono, the block size, no LPC, no means, no skipped bytes
        number(field)
    for start in range(0, len(integers), block):
        rice(0, 2)  # the command for a block without prediction
        rice(12, 3)
        for value in integers[start : start + block].tolist():
            rice(2 * value if value >= 0 else -2 * value - 1, 13)
    rice(4, 2)  # the command to stop
    text = "".join(bits)
    text += "0" * (-len(text) % 32)
    coding = f"{coding},embedded-shorten-v1.09"
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(integers)}\nsample_rate -i {RATE}\n"
        f"sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg" + struct.pack("B", 1) + int(text, 2).to_bytes(len(text) // 8)


def delay_and_error(ours, reference, max_delay=2400):
    """The delay in samples at which `ours` matches `reference` best, and the relative error that remains."""
    from scipy.signal import correlate

    part = reference[4000 : len(reference) - 4000]
    scores = correlate(ours[4000 - max_delay : len(reference) - 4000 + max_delay], part, "valid")
    delay = int(scores.argmax()) - max_delay
    found = ours[4000 + delay : 4000 + delay + len(part)]
    return delay, np.linalg.norm(found - part) / np.linalg.norm(part)


def with_external_data(movie, name):
    """Change a QuickTime file, whose index comes last, so that it says that its samples are in the file `name`."""
    path = f"volume:{name}".encode()
    path += bytes(len(path) % 2)
    fixed = (
        bytes(10) + b"\6" + b"volume".ljust(27, b"\0") + bytes(12) + b"\0" * 64 + bytes(16) + b"\0\1\0\1" + bytes(16)
    )
    body = b"alis" + bytes(4) + fixed + struct.pack(">hh", 2, len(path)) + path + struct.pack(">hh", -1, 0)
    entry, movie = struct.pack(">I", len(body) + 4) + body, bytearray(movie)
    position = movie.rindex(b"dref") + 12
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        start = movie.rindex(box) - 4
        movie[start : start + 4] = struct.pack(">I", int.from_bytes(movie[start : start + 4]) + len(entry) - 12)
    movie[position : position + 12] = entry
    return bytes(movie)
