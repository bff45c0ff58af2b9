"""The room that the default avoidance needs. Goals are checked against it when ordered."""

import math

from proxirig.world.parts import PARTS
from proxirig.world.robot import Robot, Sensor

# Of the robot's centre from an obstacle, in planning radii: the least that a path may have, and
# what the robot never closes in from.
BLOCKED, KEEP_OFF = 1.3, 1.45
# In metres. Infrared that reaches past the first triangulates. Reflective infrared of an unnamed
# part is taken to see no farther than the second.
TRIANGULATING, FARTHEST_REFLECTIVE = 0.5, 0.25
DARK_GAP = 0.125  # of a reflective sensor's range: what a dark surface may read as when it touches


def reflective_range(robot: Robot, sensor: Sensor) -> float:
    """How far it sees, if it tells distance by brightness. Otherwise 0."""
    if sensor.kind != "infrared":
        return 0.0
    if sensor.part:
        return 0.0 if (part := PARTS[sensor.part]).folds_within else part.farthest
    return 0.0 if robot.reach > TRIANGULATING else min(robot.reach, FARTHEST_REFLECTIVE)


def planning_radius(robot: Robot) -> float:
    """The body's radius, or more where that would let obstacles nearer than the sensors can tell:
    into a fold-back, or within the error on a dark surface."""
    radius = robot.radius or 0.0
    nearest = [radius + DARK_GAP * reflective_range(robot, sensor) for sensor in robot.sensors]
    nearest += [
        math.hypot(*robot.placement(sensor)[:2]) + within
        for sensor in robot.sensors
        if sensor.part and (within := PARTS[sensor.part].folds_within)
    ]
    return max(radius, max(nearest) / KEEP_OFF)
