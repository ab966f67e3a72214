"""What the folds chose: the systems, the members of a fusion, and what made the submission."""

from collections import Counter
from dataclasses import replace

from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.plan import chosen_on
from pyparaling.scoring.results import FUSION, FoldChoice, FusionScore, Submission
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.study import Study


def choice_of(fold: str, outcome: Outcome, dataset: Dataset) -> FoldChoice:
    members = [own.system for own in outcome.members] or None
    choice = FoldChoice(fold, outcome.system, list(outcome.blocks), outcome.C, outcome.inner_score, members)
    choice = replace(choice, augmented=outcome.augmented, trust=outcome.trust)
    if not outcome.threshold:
        return choice
    for_speakers = outcome.threshold.for_speakers if dataset.labels_belong_to_speakers else None
    return replace(choice, threshold=outcome.threshold.for_clips, speaker_threshold=for_speakers)


def submission_of(study: Study) -> Submission | None:
    """None unless one model was trained to predict a test split."""
    dataset, plan = study.scorer.dataset, study.scorer.plan
    if len(submitted := plan.submitted_folds(dataset)) != 1 or study.stored_model == "given":
        return None
    ((number, rows),) = submitted.items()
    fold = plan.folds[number]
    choice = choice_of(fold.name, study.outcomes[number], dataset)
    systems = [choice_of(fold.name, own.best()[number], dataset) for own in study.scored]
    if study.fusion:
        fused = choice_of(fold.name, study.fusion[number], dataset)
        systems.append(replace(fused, system=FUSION, members=fused.members or [fused.system]))
    splits = {dataset.clips[row].split or "train" for row in fold.outer.train.tolist()}
    return Submission(
        **vars(choice),
        clips=len(rows),
        trained_on=sorted(splits, reverse=True),
        training_clips=len(fold.outer.train),
        chosen_on=chosen_on(dataset, fold),
        systems=systems,
    )


def fusion_score(study: Study, submission: Submission | None) -> FusionScore | None:
    if not study.fusion:
        return None
    scorer, single = study.scorer, study.single
    chosen = Counter(tuple(part.system for part in own.parts) for own in scorer.of_scored_folds(study.fusion))
    commonest = list(chosen.most_common(1)[0][0])
    return FusionScore(
        **vars(replace(scorer.score(study.fusion), blocks=[], is_selection=len(chosen) > 1 or None)),
        members=(submission and submission.systems[-1].members) or commonest,
        scored_members=commonest,
        single=Counter(own.system for own in scorer.of_scored_folds(single)).most_common(1)[0][0],
        single_score=scorer.score(single).score,
        paired=scorer.paired_test(study.fusion, single),
        competes=study.fusion_competes,
    )
