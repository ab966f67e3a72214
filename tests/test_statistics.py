"""Intervals by seeded simulation, and the paired test against scipy. All results here are synthetic."""

import numpy as np
import pytest
import scipy.stats
from sklearn.metrics import recall_score

from pyparaling.scoring.metrics import CCC, MAE, PEARSON, UAR
from pyparaling.scoring.statistics import Statistics

TRIALS = 500


def design(speakers, labels_per_speaker, clips=20):
    who = np.repeat(np.arange(speakers), clips)
    return (np.arange(len(who)) if labels_per_speaker > 1 else who) % max(labels_per_speaker, 2) * 1.0, who


def predictions(targets, who, accuracy, random):
    """`accuracy` has a value for each speaker."""
    return np.where(random.random(len(who)) < accuracy[who], targets, (targets + 1) % (targets.max() + 1))


@pytest.mark.parametrize("speakers", [2, 3, 4, 5, 10, 30])
@pytest.mark.parametrize(("labels_per_speaker", "a", "b"), [(2, 7, 3), (4, 9, 1), (2, 2, 2), (1, 7, 3)])
def test_intervals_cover_the_true_uar(speakers, labels_per_speaker, a, b):
    random, (targets, who) = np.random.default_rng(0), design(speakers, labels_per_speaker)
    statistics, covered = Statistics(targets, who, max(labels_per_speaker, 2)), 0
    for _ in range(TRIALS):
        low, high = statistics.interval(UAR, predictions(targets, who, random.beta(a, b, speakers), random))
        covered += low <= 100 * a / (a + b) <= high
    assert 0.92 <= covered / TRIALS <= (0.99 if speakers >= 10 else 1)


@pytest.mark.parametrize("speakers", [3, 5, 10, 30])
@pytest.mark.parametrize("is_trait", [False, True])
def test_intervals_cover_the_true_regression_scores(speakers, is_trait):
    random, who = np.random.default_rng(0), np.repeat(np.arange(speakers), 10)
    truths, covered = {CCC: 2 / 2.5, PEARSON: 1.5**-0.5, MAE: np.pi**-0.5}, dict.fromkeys([CCC, PEARSON, MAE], 0)
    for _ in range(300):
        targets = random.normal(0, 1, speakers)[who] if is_trait else random.normal(0, 1, len(who))
        predicted = targets + random.normal(0, 0.4, speakers)[who] + random.normal(0, 0.34**0.5, len(who))
        for metric, truth in truths.items():
            low, high = Statistics(targets, who, 0).interval(metric, predicted)
            covered[metric] += low <= truth <= high
    assert 0.9 <= min(covered.values()) / 300 <= (0.99 if speakers >= 10 else 1)


def test_two_speakers_with_one_clip_each_barely_change_the_interval():
    random, (targets, who) = np.random.default_rng(0), design(30, 4, clips=4)
    predicted = predictions(targets, who, np.full(30, 0.6), random)
    plain = Statistics(targets, who, 4).interval(UAR, predicted)
    more = Statistics(np.r_[targets, 0, 0], np.r_[who, 30, 31], 4).interval(UAR, np.r_[predicted, 0, 0])
    assert more == pytest.approx(plain, abs=2)


@pytest.mark.parametrize("of_speakers", [False, True])
def test_one_answer_for_all_has_an_interval_with_a_width(of_speakers):
    who = np.repeat(np.arange(10), 8)
    targets = 1.0 * (who < 4 if of_speakers else np.arange(80) % 2)
    low, high = Statistics(targets, who, 2).interval(UAR, np.zeros(80))
    assert low < 45 and high > 55
    low, high = Statistics(1.0 * who, who, 0).interval(PEARSON, np.zeros(80))
    assert low < -0.5 and high > 0.5


@pytest.mark.parametrize("speakers", [4, 8, 30])
def test_the_p_value_and_the_interval_agree_in_cross_validation(speakers):
    random, (targets, who), found = np.random.default_rng(0), design(speakers, 1, 4), []
    for gain in np.linspace(0, 0.5, 40):
        ours, theirs = (predictions(targets, who, np.full(speakers, 0.5 + extra), random) for extra in (gain, 0))
        test = Statistics(targets, who, 2, cross_validated=True).compare(UAR, ours, theirs)
        found.append(test.p_value < 0.05)
        assert found[-1] == (not test.interval[0] <= 0 <= test.interval[1])
    assert any(found) == (speakers > 5) and not all(found)


def test_one_speaker_for_each_class_gives_the_whole_range():
    who = np.repeat(np.arange(2), 8)
    assert Statistics(who * 1.0, who, 2).interval(UAR, who * 1.0) == (0, 100)


def test_a_perfect_score_on_few_patients_stays_uncertain():
    targets, who = design(8, 1)
    low, high = Statistics(targets, who, 2).interval(UAR, targets)
    assert (low < 80, high) == (True, 100)


@pytest.mark.parametrize(("speakers", "tolerance"), [(5, 1e-9), (8, 1e-9), (15, 0.02)])
def test_p_values_equal_scipys(speakers, tolerance):
    random, (targets, who) = np.random.default_rng(speakers), design(speakers, 2, 10)
    targets[::3] = 0  # so that speakers differ in their shares of the classes
    both = np.stack([predictions(targets, who, np.full(speakers, share), random) for share in (0.8, 0.65)])
    by_speaker = both.reshape(2 * speakers, -1)

    def difference(first, second, axis):
        hits = (by_speaker[np.int64(side)].reshape(*side.shape[:-1], -1) == targets for side in (first, second))
        recalls = [np.mean([own[..., targets == target].mean(axis=-1) for target in (0, 1)], axis=0) for own in hits]
        return recalls[0] - recalls[1]

    sides = np.arange(2 * speakers).reshape(2, -1)
    expected = scipy.stats.permutation_test(sides, difference, permutation_type="samples", n_resamples=2**15)
    by_sklearn = [recall_score(targets, predicted, average="macro") for predicted in both]
    assert expected.statistic == pytest.approx(by_sklearn[0] - by_sklearn[1])
    assert Statistics(targets, who, 2).permutation_test(UAR, *both) == pytest.approx(expected.pvalue, abs=tolerance)


@pytest.mark.parametrize(("gain", "fewest", "most"), [(0, 0.01, 0.07), (0.2, 0.9, 1)])
def test_the_paired_test_has_its_size_and_power(gain, fewest, most):
    random, (targets, who) = np.random.default_rng(0), design(10, 2, 30)
    statistics, rejections, covered = Statistics(targets, who, 2), 0, 0
    for _ in range(300):
        accuracy = random.uniform(0.5, 0.8, 10)
        ours, theirs = (predictions(targets, who, accuracy + extra, random) for extra in (gain, 0))
        test = statistics.compare(UAR, ours, theirs)
        low, high = test.interval
        assert (test.p_value < 0.05) == (not low <= 0 <= high)
        rejections += test.p_value < 0.05
        covered += low <= 100 * gain <= high
    assert fewest <= rejections / 300 <= most
    assert covered / 300 >= 0.92


@pytest.mark.parametrize("speakers", [1, 3])
def test_a_few_right_speakers_of_one_class_prove_little(speakers):
    low, high = Statistics(np.zeros(speakers), np.arange(speakers), 2).interval(UAR, np.zeros(speakers))
    assert low < 50 and high == 100
