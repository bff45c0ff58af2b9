"""The choice of legs in a pen, and when they have covered enough."""

import math

import numpy as np
import pytest

from proxirig.calibration.coverage import CELLS, SHAPE, WANTED
from proxirig.world.poses import wrap
from proxirig.world.robot import load_robot
from proxirig_services.control.blind.clearance import DIRECTIONS, ClearanceMap
from proxirig_services.control.blind.curves import ProximityCurves
from proxirig_services.control.blind.exploration import Exploration
from proxirig_services.control.blind.geometry import WanderGeometry

THYMIO = load_robot("thymio")
GEOMETRY = WanderGeometry(THYMIO, THYMIO.chassis())
LIMIT = 0.03


def at_a_wall(bearing):
    there = np.abs(wrap(DIRECTIONS - bearing)) < 0.01
    return ClearanceMap(np.where(there, LIMIT, 0.1), there, ages=np.zeros(len(there)))


@pytest.mark.parametrize("seed", range(10))
def test_after_a_spell_between_two_walls_it_heads_for_another(seed):
    levels, gaps = np.tile([1000.0, 4000.0], (7, 1)), np.array([0.1, 0.0])
    curves = ProximityCurves(np.arange(7), levels, gaps, np.full(7, 0.1), LIMIT, np.ones(4))
    exploration = Exploration(np.zeros((7, CELLS)))
    for bearing in (0.0, math.pi) * 3:
        turn, _ = exploration.next_moves(GEOMETRY, curves, at_a_wall(bearing), bearing, seed)
    assert abs(math.sin(turn.target)) > math.sin(math.pi / 4)


def test_sensors_far_behind_the_rim_are_not_asked_for_distances_that_they_cannot_meet():
    """A Thymio's back sensors are 55 mm behind it, so none comes within half of its reach."""
    exposure = np.full((7, *SHAPE), WANTED)
    exposure[5:, :4] = 0
    exploration = Exploration(exposure.reshape(7, CELLS))
    exploration.limit_to(GEOMETRY, LIMIT)
    assert exploration.share == 1
    exploration.exposure[2] = 0
    assert exploration.share < 0.9
