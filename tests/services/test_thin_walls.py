import cmath
import math

import numpy as np
import pytest

from proxirig.bus.messages import Readings
from proxirig_services.avoidance.geometry import BodyFrame
from proxirig_services.avoidance.near_echoes import EchoState, NearEchoes
from proxirig_services.avoidance.obstacle_map import ObstacleMap
from proxirig_services.avoidance.thin_walls import DetectorState, ThinWallDetector
from proxirig_services.avoidance.wall_ends import WallEndFilter, WallEndState
from tests.support.courses import ranges_with

RADIUS, NO_ECHO, TOO_NEAR = 0.07, 1000, 0
AT_ORIGIN = BodyFrame(0j, 1 + 0j)
RING = -np.arange(8) * math.pi / 4


def marks_of_a_sweep(robot, width, sonar=NO_ECHO, travel=1 + 0j, caution=1.0):
    """After two seconds at rest, the front sensor sweeps across a return of this `width` at
    bearing 0. The noise is 6."""
    detector, state, marks = ThinWallDetector(robot, caution), DetectorState(), []
    for step, heading in enumerate([-1.5] * 40 + np.linspace(-0.6, 0.6, 11).tolist()):
        infrared = 100 + 6 * (-1) ** step + 36 * (np.abs(heading + RING) < width) * (step >= 40)
        readings = Readings(t=step / 20, clock=0.0, values=(*infrared.tolist(), *[sonar] * 5))
        detector.measure(state, readings, ranges := ranges_with(readings.t))
        frame = BodyFrame(0j, cmath.rect(1, heading))
        if step >= 40:
            marks += detector.detect(state, readings, ranges, frame, travel, travel, ObstacleMap())
    return sum(abs(mark.place - 0.1) < 0.03 for mark in marks)


@pytest.mark.parametrize(
    ("width", "sonar", "ends"),
    [(0.05, NO_ECHO, 1), (1.0, NO_ECHO, 0), (0.05, TOO_NEAR, 0), (0.0, NO_ECHO, 0)],
)
def test_a_faint_narrow_return_with_no_echo_is_taken_for_a_walls_end(khepera, width, sonar, ends):
    assert marks_of_a_sweep(khepera, width, sonar) == ends


@pytest.mark.parametrize(("caution", "travel", "ends"), [(1, 1j, 1), (0, 1j, 0), (1, -1 + 0j, 0)])
def test_an_end_to_one_side_counts_if_a_slalom_could_swing_into_it(khepera, caution, travel, ends):
    assert marks_of_a_sweep(khepera, 0.05, travel=travel, caution=caution) == ends


def ring_filter():
    return WallEndFilter(RADIUS * np.exp(1j * RING), RING, RADIUS, 0.2)


def hazard_after(places, level=0.0):
    """With a whole turn on the spot at each place. The sensors read `level` at bearing 0."""
    ends, state = ring_filter(), WallEndState()
    for here in places:
        for heading in np.linspace(0, math.tau, 40, endpoint=False):
            levels = np.where(np.cos(heading + RING) > 0.995, level, 0.0)
            ends.observe(state, BodyFrame(here, cmath.rect(1, heading)), levels, 1 + 0j)
    return state.hazard


def test_a_view_from_the_side_rules_out_the_walls_that_turning_on_the_spot_cannot():
    turned, slalomed = hazard_after([0j] * 4), hazard_after([0.03j, -0.03j, 0.015j, 0j])
    assert slalomed < turned / 2 < 0.25


def test_returns_too_faint_for_an_alarm_raise_the_hazard_if_they_agree():
    assert hazard_after([0j], level=2.0) > 3 * hazard_after([0j])


def test_it_slows_as_the_hazard_rises_but_never_halts():
    ends = ring_filter()
    shares = [ends.speed_share(WallEndState(hazard=one), 0.11) for one in (0.0, 0.1, 20.0)]
    assert shares[0] > 1 > shares[1] > shares[2] > 0


def test_failed_sensors_rule_nothing_out():
    ends, state = ring_filter(), WallEndState()
    ends.observe(state, AT_ORIGIN, np.full(8, math.nan), 1 + 0j)
    assert state.hazard == pytest.approx(1.0)


def echoes(robot, centimetres):
    """Of the sonar that faces forward."""
    values = [
        centimetres if (one.kind, one.angle_deg) == ("sonar", 0) else NO_ECHO
        for one in robot.sensors
    ]
    return Readings(t=0.0, clock=0.0, values=tuple(values))


@pytest.mark.parametrize(
    ("earlier", "mapped", "travel", "warned"),
    [
        (NO_ECHO, [], 1, True),
        (NO_ECHO, [0.25], 1, False),
        (NO_ECHO, [0.25j], 1, True),
        (27, [], 1, False),
        (NO_ECHO, [], -1, False),
    ],
)
def test_an_echo_from_the_blind_zone_warns_unless_it_is_explained(
    khepera, earlier, mapped, travel, warned
):
    near, state, mapped = NearEchoes(khepera), EchoState(), np.array(mapped, complex)
    for centimetres in (earlier, TOO_NEAR):
        near.observe(state, echoes(khepera, centimetres), AT_ORIGIN, travel, mapped)
    assert bool(state.warned_at) == warned
    near.observe(state, echoes(khepera, NO_ECHO), BodyFrame(2 * RADIUS, 1 + 0j), travel, mapped)
    assert state.warned_at is None
