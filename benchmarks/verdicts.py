"""How often the paired test calls two models different: equal ones (its size), and unequal ones (its power).

usage: python benchmarks/verdicts.py [SIMULATIONS]
"""

import sys

import numpy as np
from scipy.signal import lfilter

from bench.metrics.bootstrap import Bootstrap, LossEstimate
from bench.metrics.registry import get_metric

WEEK_COUNTS = (74, 99, 200, 417)
AUTOCORRELATIONS = (0, 0.5, 0.7, 0.85)
SEED_COUNT = 3
WEEKLY_NOISE = 0.07  # the standard deviation of a model's weekly loss, relative to its mean
SEED_NOISES = (0, 0.01, 0.03)  # likewise, of a seed's loss over all weeks
SKILL = 0.05  # of the better model, where they differ


def simulate_model(
    random: np.random.Generator, bootstrap: Bootstrap, mean: float, autocorrelation: float, seed_noise: float
) -> LossEstimate:
    """Return the loss of a model whose weekly losses follow an AR(1) process, with a constant offset per seed."""
    innovations = random.normal(0, WEEKLY_NOISE * np.sqrt(1 - autocorrelation**2), bootstrap.week_count + 100)
    weekly = lfilter([1], [1, -autocorrelation], innovations)[100:]
    losses = mean * (1 + weekly + random.normal(0, seed_noise, (SEED_COUNT, 1)))
    sums = np.stack([losses, np.ones_like(losses)], axis=2)[..., None]
    return bootstrap.estimate_loss(get_metric("mae"), dict(enumerate(sums)))


def compute_rejection_rate(
    week_count: int, autocorrelation: float, seed_noise: float, skill: float, simulation_count: int
) -> float:
    random = np.random.default_rng(0)
    bootstrap = Bootstrap(week_count)
    rejections = 0
    for _ in range(simulation_count):
        first, second = (
            simulate_model(random, bootstrap, mean, autocorrelation, seed_noise) for mean in (1 - skill, 1)
        )
        rejections += bootstrap.compare(first, second).is_significant
    return rejections / simulation_count


def main(simulation_count: int) -> None:
    print(f"| Lag-1 correlation | {' | '.join(f'{count} weeks' for count in WEEK_COUNTS)} |")
    print(f"|---|{'---:|' * len(WEEK_COUNTS)}")
    for autocorrelation in AUTOCORRELATIONS:
        cells = []
        for week_count in WEEK_COUNTS:
            sizes = [
                compute_rejection_rate(week_count, autocorrelation, noise, 0, simulation_count) for noise in SEED_NOISES
            ]
            power = compute_rejection_rate(week_count, autocorrelation, SEED_NOISES[1], SKILL, simulation_count // 4)
            cells.append(f"{max(sizes):.1%} / {power:.0%}")
        print(f"| {autocorrelation} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
