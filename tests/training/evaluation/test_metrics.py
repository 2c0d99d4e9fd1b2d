"""Each expected value is derived in the comment beside it."""

import numpy as np
import pytest

from gaitway_training.evaluation.metrics import (
    MISSED_RANK,
    aggregate_draws,
    compute_cmc,
    compute_eer,
    compute_fnmr_at_fmr,
    evaluate_retrieval,
)


def evaluate_scores(scores, is_mated):
    return evaluate_retrieval(np.array(scores, float), np.array(is_mated, bool))


def test_evaluate_retrieval_two_mates_gives_rank_ap_and_inp():
    # The mates are at ranks 2 and 5. Precisions are 1/2 and 2/5.
    assert evaluate_scores([1, 5, 4, 3, 2], [1, 0, 1, 0, 0]) == pytest.approx((2, 0.45, 0.4))


def test_evaluate_retrieval_tied_scores_rank_mate_last():
    assert evaluate_scores([1, 1, 1], [1, 0, 0]).rank == 3


def test_evaluate_retrieval_absent_or_incomparable_mate_is_missed():
    assert (
        evaluate_scores([1, 2], [0, 0])
        == evaluate_scores([-np.inf, -np.inf], [1, 0])
        == (MISSED_RANK, 0, 0)
    )


def test_compute_cmc_missed_probe_is_never_counted():
    assert compute_cmc([1, 3, 3, MISSED_RANK], 4).tolist() == [25, 25, 75, 75]


def test_compute_fnmr_at_fmr_gives_none_below_measurable_fmr():
    non_mated, mated = np.arange(1.0, 11), np.array([7.5, 8.5, 9, 9.5, 20])
    # One non-mated score in ten exceeds 9, which rejects three mated of five; two exceed 8.
    # Ten scores cannot measure an FMR of 5%.
    assert compute_fnmr_at_fmr(mated, non_mated, [0.1, 0.2, 0.05]) == [60, 20, None]


@pytest.mark.parametrize(
    ("mated", "non_mated", "expected"),
    [
        ([3, 5, 6, 7], [0, 1, 2, 4], 25),  # between 3 and 4, one of four is wrong on each side
        ([5, 6], [1, 2], 0),
        ([1, 2], [5, 6], 100),
        ([1, 1], [1, 1], 50),
        ([], [1], None),
    ],
)
def test_compute_eer_known_scores_give_expected_rate(mated, non_mated, expected):
    assert compute_eer(np.array(mated), np.array(non_mated)) == expected


def test_aggregate_draws_several_draws_give_mean_and_sample_std():
    draws = [{"rank": {"cmc": [value]}, "probes": 7, "eer": None} for value in (1.0, 3.0, 5.0)]
    summary = aggregate_draws(draws)
    assert summary["mean"] == {"rank": {"cmc": [3]}, "probes": 7, "eer": None}
    assert summary["deviation"]["rank"]["cmc"] == [2]  # the square root of (4 + 0 + 4) / 2
    assert "deviation" not in aggregate_draws(draws[:1])
