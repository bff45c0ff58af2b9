import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxirig.world.delay import DelayFilter, search_delay
from proxirig.world.outline import contains
from proxirig.world.poses import (
    advance,
    body_step,
    body_steps,
    dead_reckon,
    interpolate,
    poses_at,
    spline_at,
    wrap,
)

metres, turns = st.floats(-5, 5), st.floats(-3, 3)
poses = st.tuples(metres, metres, turns)


@given(poses, metres, turns)
def test_body_steps_undoes_an_odometry_step(pose, ahead, turn):
    x, y, theta = advance(pose, ahead, turn)
    step = body_steps(np.array(pose), np.array([x, y, wrap(theta)]))
    assert step == pytest.approx([ahead, 0, turn], abs=1e-9)
    assert body_step(pose, (x, y, wrap(theta))) == pytest.approx((ahead, turn), abs=1e-9)


@given(st.lists(st.tuples(metres, turns), min_size=1, max_size=10))
def test_dead_reckoning_takes_one_odometry_step_after_another(steps):
    pose = 0.0, 0.0, 0.0
    expected = [pose := advance(pose, *step) for step in steps]
    assert dead_reckon(*np.transpose(steps)) == pytest.approx(np.array(expected), abs=1e-9)


def test_interpolation_turns_the_short_way_round():
    start, end, middle = (0, 0, 3.0), (1, 2, -3.0), pytest.approx([0.5, 1, math.pi])
    assert interpolate(start, end, 0.5) == middle
    assert poses_at(np.array([1.0]), np.array([0.0, 2]), np.array([start, end]))[0] == middle


def test_poses_are_unknown_in_gaps_and_beyond_the_ends():
    stamps, times = np.array([0.0, 1, 5, 6]), np.array([-1, 0.5, 3, 6, 7])
    known = np.column_stack([stamps, 0 * stamps, 0 * stamps])
    assert poses_at(times, stamps, known)[:, 0].tolist() == [0, 0.5, 3, 6, 6]
    found = poses_at(times, stamps, known, longest_gap=2)[:, 0]
    assert found == pytest.approx([math.nan, 0.5, math.nan, 6, math.nan], nan_ok=True)


def test_the_spline_is_exact_for_a_cubic_and_straight_across_a_gap():
    t = np.array([[0.0], [1], [2]])
    found, _ = spline_at(np.array([0.5, 1.5]), t[:, 0], t**3, 3 * t**2, np.array([True, False]))
    assert found[:, 0] == pytest.approx([0.125, 4.5])


def test_a_grid_of_points_in_a_concave_polygon():
    ell = (0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)
    centres = np.array([0.5, 1.5, 2.5])
    assert contains(ell, centres, centres[:, None]).tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("delay", [0.0, 0.063, 0.2])
def test_the_filter_and_the_search_find_a_known_delay(delay):
    t = np.arange(0, 30, 0.05)
    tracked = np.sin(t - delay) + np.random.default_rng(0).normal(0, 0.005, len(t))
    estimate = DelayFilter()
    for now, heading in zip(t, tracked + 0.1, strict=True):
        then = now - estimate.delay
        estimate.predict_heading(0.0, 0.05 * math.cos(then))
        estimate.update_heading(heading - math.sin(then) - estimate.heading_offset, math.cos(then))
    assert (estimate.delay, estimate.heading_offset) == pytest.approx((delay, 0.1), abs=0.01)
    found = search_delay(lambda one: np.std(tracked - np.sin(t - one)), [(1, 0.1), (0.1, 0.05)])
    assert found == pytest.approx(delay, abs=0.001)
