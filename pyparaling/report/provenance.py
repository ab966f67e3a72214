"""Where a result comes from, as paragraphs that could go into a paper's method section."""

from pyparaling.base.errors import listed
from pyparaling.base.version import VERSION
from pyparaling.classify.results import Results, SystemScore
from pyparaling.report.wording import blocks_in_words

_REBALANCED = (
    "Some folds left one further speaker of a class out of training, so that the sizes of the classes "
    "said nothing about the test labels."
)
_NAMES = (
    "It holds the names of speakers and the paths of files, and so do results.json and the tables and predictions "
    "beside it. Share them only with people who may see those."
)
_STORED = {
    "refitted": "The stored classifier was then trained on every labelled clip.",
    "scored": "The stored classifier is the one that was scored, and has not seen the test split.",
}


def provenance(results: Results) -> list[str]:
    versions = listed([f"{name} {version}" for name, version in results.versions.items()])
    training = [] if results.stored_model == "given" else [_training(results)]
    systems = " ".join(map(_system, results.systems))
    return [
        _data(results),
        systems,
        *training,
        f"This report was made by pyparaling {VERSION}, with {versions}. {_NAMES}",
    ]


def _data(results: Results) -> str:
    data = results.data
    sentences = [f"The data has {data.clips} clips of {data.speakers} known speakers."]
    if data.corpora:
        sentences.append(f"They come from the corpora {listed(data.corpora)}.")
    if data.unlabelled:
        sentences.append(f"{data.unlabelled} clip(s) have no label, so they were predicted but not scored.")
    if results.skipped:
        sentences.append(f"{len(results.skipped)} further clip(s) could not be used, and were left out.")
    return " ".join([*sentences, f"The fingerprint of its ids, speakers, labels and splits is {data.digest}."])


def _system(system: SystemScore) -> str:
    model = system.model["name"] + (
        f" (fingerprint {system.model['fingerprint']})" if "fingerprint" in system.model else ""
    )
    return f"The {system.role} {system.name} uses vectors from {model}, with {blocks_in_words(system.blocks)}."


def _training(results: Results) -> str:
    settings, head = results.settings, results.systems[0].head
    scale = "by the training clips" if settings["scale"] == "train" else f"for each {settings['scale']} apart"
    learner = f"a linear SVM with the {head['loss'].replace('_', ' ')} loss" if "loss" in head else head["name"]
    if not results.classes:
        learner, balance = "a linear support vector regressor", ""
    elif settings["balance"] == "weights":
        balance = "Classes were weighted by the inverse of their size."
    else:
        balance = f"Classes were downsampled to the smallest, and {settings['repeats']} such models were averaged."
    c_values = listed([f"{c:g}" for c in sorted({choice.C for choice in results.choices})])
    sentences = [
        f"The vectors were standardised {scale}, and given to {learner}.",
        balance,
        _REBALANCED if results.rebalanced else "",
        f"The regularisation C was chosen without the test clips; the folds chose {c_values}.",
        f"The random seed was {settings['seed']}.",
        _STORED.get(results.stored_model or "", ""),
    ]
    return " ".join(filter(None, sentences))
