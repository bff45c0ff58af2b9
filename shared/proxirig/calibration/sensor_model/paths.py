"""Motion for synthetic runs: stretches of the real drive, and random manoeuvres."""

import numpy as np
from scipy.signal import lfilter

from proxirig.arrays import Floats

OWN_SHARE = 0.5  # of paths that are taken from the drive
SWINGING = 0.3  # of the others, in which it swings from side to side as the avoidance does


def random_velocity(
    rows: int, period: float, top: tuple[float, float], driven: Floats, random: np.random.Generator
) -> Floats:
    """[rows, 2] of v and omega within `top`. `driven` is the drive's own, at the same period."""
    if len(driven) > rows and driven.any() and random.random() < OWN_SHARE:
        start = random.integers(len(driven) - rows)
        mirrored: Floats = driven[start : start + rows] * [1, random.choice([-1, 1])]
        return mirrored
    # Legs that run straight, curve, spin, stand or reverse.
    legs = 40
    speed, turn = np.array(top) * random.uniform([0.08, 0.15], 1) ** [1.5, 1]
    kinds = np.array([(1, 0.03), (1, 0.5), (0, 1), (0, 0), (-0.5, 0.2)])
    chosen = kinds[random.choice(len(kinds), legs, p=[0.35, 0.3, 0.2, 0.08, 0.07])]
    targets = chosen * random.uniform([0.5, -1], 1, (legs, 2)) * [speed, turn]
    ends = np.cumsum(random.uniform(6, 50, legs))
    velocity = smoothed(targets[ends.searchsorted(np.arange(rows)) % legs], period, 0.15)
    if random.random() < SWINGING:
        swings = np.sin(2 * np.pi * period * np.arange(rows) / random.uniform(0.5, 1.2))
        velocity[:, 1] = velocity[:, 1] / 2 + top[1] * random.uniform(0.4, 1) * swings
    return velocity


def smoothed(values: Floats, period: float, seconds: float) -> Floats:
    """As a motor with this time constant would follow them."""
    kept = np.exp(-period / max(seconds, 1e-6))
    followed: Floats = lfilter([1 - kept], [1, -kept], values - values[0], axis=0) + values[0]
    return followed


def as_reported(velocity: Floats, reach: float, random: np.random.Generator) -> Floats:
    """The velocity as odometry reports it, with scale errors and slip."""
    slip = np.exp(random.uniform(np.log(0.005), np.log(0.05)))
    reported: Floats = velocity * (1 + slip * random.normal(size=2))
    reported[:, 1] += slip * random.normal() * velocity[:, 0] / reach
    reported += slip * np.abs(reported) * random.normal(size=velocity.shape)
    return reported
