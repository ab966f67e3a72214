"""Miniature trees in the layouts of the licensed corpora. Their sound and their labels are synthetic."""

import zlib

import numpy as np
from support import voice, write_table, write_wav

HUNGARIAN = ["jó napot <hes> kívánok", "ez egy <breath> rövid mondat", "köszönöm szépen [cough]", "hol van a ház"]


def _sound(folder, name, kind, seed):
    noise_seed = zlib.crc32(name.encode())  # else the splits would hold copies of each other
    write_wav(folder / f"{name}.wav", voice(0.3, 110 + 35 * kind + seed % 5 + noise_seed % 100 / 25, seed=noise_seed))


def bea(root):
    random = np.random.default_rng(0)
    for speaker in range(6):
        for number, text in enumerate([*HUNGARIAN, ""]):
            stem = root / f"part{speaker % 2}" / f"bea00{speaker}f001_{number:04d}"
            tones = [voice(0.1, random.uniform(90, 300), seed=number) for _ in range(12)]
            write_wav(stem.with_suffix(".wav"), np.concatenate(tones))
            stem.with_suffix(".txt").write_text(text + "\n", "utf-8")
    return root


def aibo(root):
    lines = []
    for speaker in ("Ohm_01", "Ohm_02", "Ohm_25", "Ohm_31", "Mont_01", "Mont_02"):
        for number, label in enumerate("AENNPR"):
            _sound(root / "wav", f"{speaker}_{number:03d}_00", "AENPR".index(label), len(lines))
            lines.append(f"{speaker}_{number:03d}_00 {label} 0.75\n")
    (folder := root / "labels" / "IS2009EmotionChallenge").mkdir(parents=True)
    (folder / "chunk_labels_5cl_corpus.txt").write_text("".join(lines))
    return root


def urtic(root):
    """As in the challenge: no test labels, and no speakers."""
    rows, hidden = [], ["@relation openSMILE_features", "@attribute name string", "@data"]
    for split in ("train", "devel", "test"):
        for number in range(1, 13):
            name, cold = f"{split}_{number:04d}", number % 4 == 0
            _sound(root / "wav", name, 2 * cold, number)
            if split == "test":
                hidden.append(f"'{name}.wav',0.5,1.5e-3,?")
            else:
                rows.append(
                    {"file_name": f"{name}.wav", "Cold (upper respiratory tract infection)": "C" if cold else "NC"}
                )
    write_table(root / "lab" / "ComParE2017_Cold.tsv", rows, delimiter="\t")
    (root / "arff").mkdir()
    (root / "arff" / "ComParE2017_Cold.ComParE.test.arff").write_text("\n".join(hidden) + "\n")
    return root


def eat(root):
    """The test clips have labels, and no speakers."""
    rows, foods = [], ("Apple", "Crisp", "No_Food")
    for split, speakers in (("train", ("Prob01", "Prob02", "Prob25", "Prob31")), ("test", ("", "", "", "", ""))):
        for number, (speaker, food) in enumerate(((s, f) for s in speakers for f in 2 * foods), 1):
            _sound(root / "wav", f"{split}_{number:04d}", foods.index(food), number)
            rows.append({"file_name": f"{split}_{number:04d}.wav", "subject": speaker, "food": food})
    write_table(root / "lab" / "ComParE2015_Eating.tsv", rows, delimiter="\t")
    return root


def voiced(root):
    """WFDB records, with the irregular spaces and the misspelling of the real headers."""
    root.mkdir()
    for number in range(1, 13):
        name, diagnosis = f"voice{number:03d}", ["healthy", "hyperkineti dysphonia", "reflux laryngitis "][number % 3]
        samples = voice(0.5, 110 + 2 * number + 150 * bool(number % 3), 8000, number)
        np.rint(samples * 2e9 - 260023747).astype("<i4").tofile(root / f"{name}.dat")
        (root / f"{name}.hea").write_text(
            f"{name} 1 8000 4000\r\n{name}.dat 32 2000000000.0(-260023747)/NU 0 0 0 0 0 voice\r\n"
            f"#<age>: {20 + 4 * number}{' ' * (number % 3)}<sex>: {'FM'[number % 2]} <diagnoses>: {diagnosis} "
            "<medications>: none\r\n"
        )
    return root
