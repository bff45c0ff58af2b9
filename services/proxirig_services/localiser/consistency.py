"""Consistency tests of a pose estimate: a particle filter always has a mean, even a wrong one."""

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats
from proxirig.bus.messages import Place, Ranges
from proxirig_services.localiser.echoes import EchoHistory
from proxirig_services.localiser.particles import PenMap

MEMORY = 0.9  # of the counts, from one update to the next
CONTRADICTIONS, CONTRADICTED_SHARE = 5.0, 0.3
SIGHTINGS, WALLS = 4, 3  # any three walls of a rectangle include an opposite pair
SETTLING, LASTING = 1.0, 0.4  # seconds
CHANGE = 0.15  # of the reach


class WallEvidence(Struct):
    """A ray that passes through a wall contradicts the pose. A short one may be an obstacle."""

    confirming: float = 0.0
    contradicting: float = 0.0
    sightings: dict[int, int] = field(default_factory=dict)  # by the arena's obstacle

    @property
    def contradicted(self) -> bool:
        total = self.confirming + self.contradicting
        return self.contradicting > max(CONTRADICTIONS, CONTRADICTED_SHARE * total)

    def confirmed(self, pen: PenMap) -> bool:
        seen = sum(count >= SIGHTINGS for count in self.sightings.values())
        return seen >= min(WALLS, pen.arena.obstacle_count) and self.contradicting < 1

    def add(self, pen: PenMap, place: Place, ranges: Ranges) -> None:
        hits = pen.cast(np.array(place))
        # At a grazing angle, a small error in heading moves the range a long way.
        usable = (hits.distance < 0.9 * pen.reach) & (hits.facing > 0.6)
        tolerance = 0.3 * pen.chassis.radius + 0.12 * hits.distance.clip(max=pen.reach)
        definite = np.subtract(ranges.high, ranges.low) < 3 * tolerance
        matching = usable & definite & (np.abs(ranges.distance - hits.distance) < tolerance)
        beyond = np.minimum(np.add(ranges.low, 2 * tolerance), ranges.distance) - hits.distance
        through = usable & ((beyond > 2 * tolerance) | (ranges.low > hits.distance + tolerance))
        inside_wall = pen.scene.clearance(np.array(place[:2])) < 0.5 * pen.chassis.radius
        self.confirming = MEMORY * self.confirming + int(matching.sum())
        self.contradicting = MEMORY * self.contradicting + int(through.sum() + inside_wall)
        for wall in set(hits.obstacle[matching].tolist()):
            self.sightings[wall] = self.sightings.get(wall, 0) + 1


class Standstill(Struct):
    """While the wheels are still, a change in what it senses means it may have been carried."""

    since: float
    usual: Floats | None = None  # a moving average, since a model with memory slowly forgets
    agreed_at: float = 0.0
    echoes: EchoHistory = field(default_factory=EchoHistory)  # they need no model

    def disturbed(self, pen: PenMap, ranges: Ranges) -> bool:
        distances = np.array(ranges.distance)
        usual = distances if self.usual is None else self.usual
        changed = np.abs(distances - usual) > CHANGE * pen.reach
        settling = ranges.t - self.since < SETTLING or self.usual is None
        if settling or changed.sum() < min(2, len(changed)):
            self.usual, self.agreed_at = (
                usual + (0.3 if settling else 0.05) * (distances - usual),
                ranges.t,
            )
        return ranges.t - self.agreed_at > LASTING
