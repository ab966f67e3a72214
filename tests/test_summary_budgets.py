"""Budgets, and the rule that fills them with sentences."""

import numpy as np
import pytest
from support import read_json, write_table

from pyparaling.summarize.budget import fill_by_score, passed_over


def test_filling_by_score_passes_over_only_what_does_not_fit():
    random = np.random.default_rng(0)
    for _ in range(200):
        scores, durations, seconds = random.random(40), random.lognormal(0, 1, 40), random.uniform(0, 70)
        chosen = fill_by_score(scores, durations, seconds)
        left = seconds - durations[chosen].sum()
        assert 0 <= left <= max(0.1 * seconds, durations[~chosen].min(initial=np.inf))
        above_cut_off = np.flatnonzero(~chosen & (scores > (scores[chosen].min() if chosen.any() else 0)))
        expected = {index: seconds - durations[chosen & (scores > scores[index])].sum() for index in above_cut_off}
        assert passed_over(scores, durations, chosen, seconds) == pytest.approx(expected)
        assert all(durations[index] > then_left for index, then_left in expected.items())
        assert fill_by_score(scores, durations, durations.sum()).all()


def test_filling_by_score_does_not_pad_with_fragments():
    scores, durations = np.array([0.9, 0.8, 0.7, 0.01]), np.array([9.2, 5, 0.4, 0.3])
    assert fill_by_score(scores, durations, 10).tolist() == [True, False, True, False]
    assert fill_by_score(scores, durations, 1).tolist() == [False, False, True, True]


def test_the_default_budget_is_a_fifth_and_the_model_may_decide_instead(cli, tmp_path):
    ends = np.cumsum(np.random.default_rng(0).uniform(1, 8, 200))
    rows = [{"document": "d", "start": start + 0.3, "end": end} for start, end in zip([0, *ends], ends, strict=False)]
    table, records = write_table(tmp_path / "t.csv", rows), []
    for options in ([], ["--budget", "model"]):
        cli("summarize", "run", *options, "default", table, tmp_path / "run")
        records.append(read_json(tmp_path / "run" / "summary.json"))
    speech = sum(row["end"] - row["start"] for row in rows)
    assert 0.17 < records[0]["seconds"] / speech <= 0.2 < records[1]["seconds"] / speech
    assert records[1]["budget"] is None
