"""The clips that we aligned, with the same lexicon, as Kaldi's binaries want them. None of this is timed."""

import sys
from pathlib import Path

import soundfile

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.data.loading import load_data
from pyparaling.hmm.lexicon import cmu_dictionary
from pyparaling.io.ark import read_index
from pyparaling.runtime.jobs import core_count

HALF = 0.693  # the cost of taking or leaving an optional silence


def write_language(out, entries):
    phones = {
        name: n for n, name in enumerate(["SIL", *sorted({p for ways in entries.values() for w in ways for p in w})], 1)
    }
    arcs, states = [f"0 1 0 0 {HALF}", f"0 2 0 0 {HALF}", "2 1 1 0"], 3
    for word, ways in enumerate(entries.values(), 1):
        for way in dict.fromkeys(ways):
            state, label = 1, word
            for phone in way[:-1]:
                arcs.append(f"{state} {states} {phones[phone]} {label}")
                state, label, states = states, 0, states + 1
            arcs += [f"{state} {end} {phones[way[-1]]} {label} {HALF}" for end in (1, 2)]
    steps = " ".join(
        f"<State> {n} <PdfClass> {n} <Transition> {n} 0.75 <Transition> {n + 1} 0.25 </State>" for n in range(3)
    )
    entry = f"<ForPhones> {' '.join(map(str, phones.values()))} </ForPhones> {steps} <State> 3 </State>"
    (out / "topo").write_text(f"<Topology> <TopologyEntry> {entry} </TopologyEntry> </Topology>\n")
    (out / "L.txt").write_text("\n".join([*arcs, "1\n"]))
    (out / "sets.int").write_text("".join(f"{n}\n" for n in phones.values()))
    (out / "roots.int").write_text("".join(f"shared split {n}\n" for n in phones.values()))


def main(data, alignments, out, held_out):
    aligned, known = read_index(Path(alignments, "ali.scp")), cmu_dictionary()
    clips = [clip for clip in load_data(Path(data)) if clip.key in aligned]
    clips = [clip for clip in clips if all(word in known for word in clip.text.lower().split())]
    words = {
        word: n for n, word in enumerate(sorted({word for clip in clips for word in clip.text.lower().split()}), 1)
    }
    (out := Path(out)).mkdir()
    write_language(out, {word: known[word] for word in words})
    for clip in clips:
        soundfile.write(out / f"{clip.key}.wav", read_samples(clip.audio), SAMPLE_RATE)
    train = [clip for clip in clips if clip.speaker not in held_out.split(",")]
    short = {clip.key for clip in sorted(train, key=lambda clip: (out / f"{clip.key}.wav").stat().st_size)[:1000]}
    for job in range(core_count()):
        own = clips[job :: core_count()]
        (out / f"wav.{job}.scp").write_text("".join(f"{clip.key} {clip.key}.wav\n" for clip in own))
        for name, keys in (("all", aligned), ("train", {clip.key for clip in train}), ("short", short)):
            lines = (
                f"{c.key} {' '.join(str(words[w]) for w in c.text.lower().split())}\n" for c in own if c.key in keys
            )
            (out / f"{name}.{job}.text").write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
