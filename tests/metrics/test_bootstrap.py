"""The size, power and coverage of the paired test, in seeded simulations."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from bench.metrics.bootstrap import Bootstrap, find_confidence_set
from bench.metrics.registry import get_metric


def estimate_loss(bootstrap, weekly_losses):
    """`weekly_losses` has shape (seed, week)."""
    sums = np.stack([weekly_losses, np.ones_like(weekly_losses)], axis=2)[..., None]
    return bootstrap.estimate_loss(get_metric("mae"), dict(enumerate(sums)))


def simulate_model(rng, bootstrap, mean=1, autocorrelation=0.7, seed_noise=0.01):
    innovations = rng.normal(0, 0.07 * np.sqrt(1 - autocorrelation**2), bootstrap.week_count + 100)
    weekly = lfilter([1], [1, -autocorrelation], innovations)[100:]
    return estimate_loss(bootstrap, mean * (1 + weekly + rng.normal(0, seed_noise, (3, 1))))


@pytest.mark.parametrize("week_count", [74, 417])
@pytest.mark.parametrize(("autocorrelation", "seed_noise"), [(0, 0), (0.85, 0), (0.5, 0.05)])
def test_equal_models_are_rarely_called_different(week_count, autocorrelation, seed_noise):
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap(week_count, replicate_count=300)
    models = [simulate_model(rng, bootstrap, 1, autocorrelation, seed_noise) for _ in range(1500)]
    rate = np.mean([bootstrap.compare(*pair).is_significant for pair in pairwise(models)])
    assert 0.02 <= rate <= 0.07


def test_intervals_cover_the_true_skill_of_six_week_errors():
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap(99, replicate_count=300)
    is_covered = []
    for _ in range(600):
        innovations = lfilter([1], [1, -0.6], rng.standard_normal((2, 5, 159)))
        errors = lfilter(np.ones(6), [1], innovations)[..., 60:]
        reference_errors, independent_errors = errors[:, :1] + 0.5 * errors[:, 1:]
        model_errors = 0.9 * (0.8 * reference_errors + 0.6 * independent_errors)  # the true skill is 0.1
        losses = [
            estimate_loss(bootstrap, np.abs(errors).mean(axis=0)[None]) for errors in (model_errors, reference_errors)
        ]
        skill = bootstrap.compare(*losses).skill
        is_covered.append(skill["skill_low"] <= 0.1 <= skill["skill_high"])
    assert 0.92 <= np.mean(is_covered) <= 0.99


def test_the_confidence_set_keeps_equal_models_and_drops_a_much_worse_one():
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap(99, replicate_count=300)
    memberships = []
    for _ in range(100):
        models = [simulate_model(rng, bootstrap, mean) for mean in (1, 1, 1, 1, 1, 1.4)]
        p_values = bootstrap.compute_p_values(models)
        assert p_values[1, 4] == pytest.approx(bootstrap.compare(models[1], models[4]).p_value)
        memberships.append(find_confidence_set(np.array([model.value for model in models]), p_values))
    memberships = np.array(memberships)
    assert memberships[:, :5].mean() >= 0.94
    assert not memberships[:, 5].any()


def test_too_few_weeks_give_no_interval_and_no_verdict():
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap(15)
    test = bootstrap.compare(simulate_model(rng, bootstrap), simulate_model(rng, bootstrap, 3))
    assert np.isnan(test.skill["skill_low"])
    assert not test.is_significant


def test_a_clear_loser_is_dropped_from_a_board_of_sixteen():
    p_values = np.full((16, 16), 0.5)
    p_values[15, 0] = p_values[0, 15] = 0.0052  # that of naive-bayes against the leader on uscrn
    assert find_confidence_set(np.arange(16.0), p_values).tolist() == [True] * 15 + [False]
