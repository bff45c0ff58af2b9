"""Echoes from a sonar's blind zone that nothing known explains.

Such an echo says that something is near, but not how near, so a distance model places nothing. It
is often the only warning of a dark board's end, which a sonar hears late and only now and then.
"""

import math

import numpy as np
from msgspec import Struct, field

from proxirig.bus.messages import Point, Readings
from proxirig.world.parts import PARTS, PER_METRE
from proxirig.world.poses import placements
from proxirig.world.robot import Robot
from proxirig_services.avoidance.geometry import BodyFrame, Places

AHEAD = math.cos(math.radians(60))  # of the direction of travel: where an echo matters
BEAM = math.cos(math.radians(35))  # of a sonar's axis; wide, as the robot has turned since the ping
# In blind zones: the range within which echoes are kept, and within which a place explains one.
KEPT_WITHIN, EXPLAINS_WITHIN = 1.4, 1.2
MAX_HEARD = 60
WARNING_LASTS = 1.5  # radii of travel


class EchoState(Struct):
    heard: Places = field(default_factory=lambda: np.empty(0, complex))  # just outside the zone
    warned_at: Point | None = None  # where the robot was at the last unexplained echo


class NearEchoes:
    def __init__(self, robot: Robot) -> None:
        self._radius = robot.chassis().radius
        placed = zip(robot.sensors, placements(robot, robot.sensors).tolist(), strict=True)
        self._sonars = [
            (column, one.too_near_code, PARTS[one.part], complex(x, y), np.exp(1j * angle))
            for column, (one, (x, y, angle)) in enumerate(placed)
            if one.kind == "sonar" and one.part and one.too_near_code is not None
        ]

    def observe(
        self,
        state: EchoState,
        readings: Readings,
        frame: BodyFrame,
        travel: complex,
        mapped: Places,
    ) -> None:
        here = frame.here
        if state.warned_at and abs(here - complex(*state.warned_at)) > WARNING_LASTS * self._radius:
            state.warned_at = None
        for column, too_near, part, origin, direction in self._sonars:
            start, axis = here + frame.facing * origin, frame.facing * direction
            if (value := readings.values[column]) != too_near:
                if (distance := value / PER_METRE[part.unit]) < KEPT_WITHIN * part.nearest:
                    state.heard = np.append(state.heard[1 - MAX_HEARD :], start + axis * distance)
            elif (axis / travel).real > AHEAD:
                offsets = (np.concatenate((mapped, state.heard)) - start) / axis
                away = np.abs(offsets)
                in_zone = (away < EXPLAINS_WITHIN * part.nearest) & (offsets.real > BEAM * away)
                if not in_zone.any():
                    state.warned_at = here.real, here.imag
