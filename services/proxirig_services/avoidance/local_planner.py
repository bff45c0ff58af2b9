"""The local planner: a heading sampled for clearance, and a speed limit by velocity damper."""

import cmath
import math

import numpy as np

from proxirig.bus.messages import Point
from proxirig.world.margins import KEEP_OFF
from proxirig.world.poses import wrap
from proxirig.world.robot import Chassis, clamp
from proxirig_services.avoidance.free_space import FreeSpace
from proxirig_services.avoidance.geometry import Places, RayGeometry
from proxirig_services.avoidance.obstacle_map import NearbyObstacles

COMFORT = 2.1  # body radii from the centre that it keeps free where there is room
CLOSING = 3.6  # per second: the gap to an obstacle shrinks by no more than this share of itself
# For what is only suspected: the margin in radii, the speed for each metre of free run, and the
# speed in radii a second that it is never slowed below.
SUSPECT_MARGIN, SUSPECT_GAIN, CREEP = 1.15, 4.0, 2.2
CAUTIOUS_CREEP = 1.0  # the last, with full caution
SWEEP_MARGIN = 1.0  # half the width that is watched along the heading of the moment
SUSPECT_WEIGHT = 0.3  # the weight of a suspected place against a known one, in choosing a direction
HYSTERESIS = 0.2  # the cost of changing direction, for each radian
REACTION = 0.1  # seconds from a reading to the brakes
BRAKING = 0.85  # the share of the robot's braking that is counted on
CURVING = 0.12  # seconds for which it goes on turning while it brakes
SWERVES = np.linspace(-1.2, 1.2, 17)
PROBES = np.array([0.6, 1.4])  # radii ahead, at which a direction's room is measured


class LocalPlanner:
    def __init__(self, rays: RayGeometry, chassis: Chassis, caution: float) -> None:
        self._rays, self._chassis = rays, chassis
        self._creep = (CREEP + caution * (CAUTIOUS_CREEP - CREEP)) * rays.radius
        radius = chassis.radius
        self._probes = np.exp(1j * SWERVES)[:, None, None] * PROBES[:, None] * radius
        self._swerving = 0.5 * SWERVES**2
        # The body's leading edge at each step ahead.
        edge = rays.radius * np.exp(1j * np.arcsin(np.linspace(-0.92, 0.92, 9)))
        self._corridor = np.arange(rays.cell, rays.sight - rays.cell, rays.cell)[:, None] + edge
        self.range = (COMFORT + PROBES[-1]) * radius + chassis.max_speed * REACTION

    def aim(self, wanted: float, last: float, near: NearbyObstacles) -> float:
        """The direction that best trades room against straying from the wanted and the last."""
        cost = self._swerving + HYSTERESIS * np.abs(SWERVES - wrap(last - wanted))
        for places, weight in ((near.known, 1.0), (near.suspected, SUSPECT_WEIGHT)):
            if len(places):
                room = np.abs(self._probes - places * cmath.rect(1, -wanted)).min(axis=2)
                squeeze = np.maximum(COMFORT - room / self._chassis.radius, 0.0)
                cost = cost + weight * (squeeze * squeeze).sum(axis=1)
        return wanted + SWERVES.item(cost.argmin())

    def seen_ahead(self, floor: FreeSpace, here: complex, travel: complex, now: float) -> float:
        """How far the body can go in this direction over floor that was seen free."""
        unseen = floor.unseen(self._rays, self._corridor * travel + here, now)
        first = int(unseen.argmax())
        return first // unseen.shape[1] * self._rays.cell if unseen.item(first) else math.inf

    def safe_speed(
        self, near: NearbyObstacles, course: complex, omega: float, travel: complex, seen: float
    ) -> float:
        """The fastest from which it can stop short of the unseen, the known and the suspected.
        `travel` is where it means to go, and `course` its direction at this point of a sweep."""
        braking, radius = BRAKING * self._chassis.braking, self._chassis.radius
        lead = braking * REACTION
        stopping = math.sqrt(lead * lead + 2 * braking * min(seen, self._rays.sight)) - lead
        run = min(
            _free_run(near.suspected / travel, SUSPECT_MARGIN * radius),
            _free_run(near.suspected / course, SWEEP_MARGIN * radius),
        )
        courses = np.array([[course], [course * cmath.rect(1, omega * CURVING)]])
        if_dark = _closing_speed((near.if_dark / courses).ravel(), SUSPECT_MARGIN * radius)
        cautious = max(min(SUSPECT_GAIN * run, if_dark), self._creep)
        return min(stopping, cautious, _closing_speed(near.known / course, KEEP_OFF * radius))

    def within_limits(self, wanted: Point, present: Point, seconds: float) -> Point:
        """Of the wheels' speed, turning comes first; of their acceleration, braking does."""
        chassis, (v, omega) = self._chassis, wanted
        omega = clamp(omega, min(chassis.max_turn_rate, 2 * chassis.max_speed / chassis.axle))
        shed, most = abs(present[0]) - abs(v), chassis.braking * seconds
        # Slower than a creep it is near something, so even gentle braking comes first.
        if shed > (0.0 if abs(v) < CREEP * self._rays.radius else most):
            omega = present[1] + clamp(omega - present[1], 2 * max(most - shed, 0.0) / chassis.axle)
        return clamp(v, chassis.max_speed - abs(omega) * chassis.axle / 2), omega


def _closing_speed(offsets: Places, keep_off: float) -> float:
    """The fastest along the real axis at which no gap shrinks too quickly."""
    if not len(offsets):
        return math.inf
    away = np.abs(offsets) + 1e-9
    gaps = np.maximum(away - keep_off, 1e-6)
    return CLOSING / max(float((offsets.real / (away * gaps)).max()), 1e-9)


def _free_run(offsets: Places, radius: float) -> float:
    """How far a disc can go along the real axis before it meets one of these."""
    ahead = offsets[(offsets.real > 0) & (np.abs(offsets.imag) < radius)]
    if not len(ahead):
        return math.inf
    return float((ahead.real - np.sqrt(radius * radius - ahead.imag**2)).min())
