"""Greedy coverage: each turn and leg is chosen for the distances and angles that sensors lack."""

import cmath
import math

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats, Ints, Mask
from proxirig.calibration.coverage import CELLS, DISTANCE_EDGES, SHAPE, WANTED, cell_of, count_cells
from proxirig.world.poses import wrap
from proxirig_services.control.blind.clearance import DIRECTIONS, SIDE_GIVE, ClearanceMap
from proxirig_services.control.blind.curves import ProximityCurves
from proxirig_services.control.blind.geometry import WanderGeometry
from proxirig_services.control.blind.moves import Leg, Turn
from proxirig_services.control.blind.panorama import first_harmonic

TURNS = np.arange(1, 37) * math.tau / 36
OFFERED = 0.25  # of the median cell's time: a cell with less is one that this pen hardly offers
CRUISE = 0.25  # m/s
CUT_SHORT = 0.25  # the share of the legs that end after a random length
AT_THE_LIMIT = 0.5  # the least share of the legs that go right up to a wall
VISITED_WITHIN = 0.6  # reaches
SAME_WALL = math.radians(50)  # a leg within this of a wall's normal is taken to end there
NEGLECT_POWER, LONGEST_NEGLECT = 2.0, 12  # of the legs since a wall was visited, and their most


class Exploration(Struct):
    exposure: Floats  # seconds in motion, as [sensors, cells]
    legs: int = 0
    possible: Mask = field(default_factory=lambda: np.ones(1, bool))  # the cells that each can meet
    # For each direction, the leg after which the robot last stood at a wall that way.
    visited: Floats = field(default_factory=lambda: np.zeros(len(DIRECTIONS)))

    @property
    def share(self) -> float:
        """A sensor can be turned to where another was, so a cell that some have met is wanted."""
        usual = self.exposure.mean(axis=0)
        if not usual.any():
            return 0.0
        offered = usual > OFFERED * np.median(usual[usual > 0])
        wanted = np.broadcast_to(offered & self.possible, self.exposure.shape)
        return float((self.exposure[wanted] / WANTED).clip(max=1).mean()) if wanted.any() else 0.0

    def limit_to(self, geometry: WanderGeometry, gap: float) -> None:
        """The body keeps this gap, so a sensor far behind the rim never meets the nearest cells."""
        met, one_wall = [], np.arange(len(DIRECTIONS)) == 0
        for further in np.linspace(0, geometry.robot.reach, 20):
            wall = ClearanceMap(np.full(len(DIRECTIONS), gap + further), one_wall)
            met.append(_cells(geometry, wall, TURNS))
        self.possible = count_cells(np.concatenate(met)) > 0

    def count(
        self, geometry: WanderGeometry, free: ClearanceMap, heading: float, seconds: float
    ) -> None:
        (cells,) = _cells(geometry, free, np.array([heading]))
        self.exposure = self.exposure + seconds * (cells[:, None] == np.arange(CELLS))

    def next_moves(
        self,
        geometry: WanderGeometry,
        curves: ProximityCurves,
        free: ClearanceMap,
        heading: float,
        seed: int,
    ) -> tuple[Turn, Leg | None]:
        """With no room for any leg, it only turns away from the walls."""
        self.legs += 1
        random, reach = np.random.default_rng([seed, self.legs]), geometry.robot.reach
        deficit = np.exp(-self.exposure / WANTED)
        headings = heading + np.r_[TURNS, -TURNS]
        cells = _cells(geometry, free, headings)
        gains = np.pad(deficit, ((0, 0), (0, 1)))[np.arange(len(deficit)), cells].mean(axis=1)
        turn_time = TURNS / geometry.turn_rate(curves.sensors)
        turn_gain = (gains.reshape(2, -1).cumsum(axis=1) * turn_time[0]).ravel()

        margin = min(geometry.margin, curves.limit)
        rooms = free.room_by_direction(headings, curves.limit, margin)[:, free.detected]
        swept = geometry.radius + curves.limit - SIDE_GIVE * margin
        room = np.minimum(
            rooms.min(axis=1, initial=np.inf), free.room_among_points(headings, swept)
        )
        if room.max() < 0.3 * margin:
            nearness = free.detected / (free.gaps.clip(0) + margin) ** 3
            away = cmath.phase(-first_harmonic(nearness, DIRECTIONS))
            return Turn(heading + wrap(away - heading)), None
        # Long legs cross the pen, and the wheels between its walls are the ruler.
        worth = (room / (3 * geometry.radius + 0.3 * reach)).clip(1e-3, 1)
        score = worth * (0.5 + 2 * turn_gain) / (4 + np.tile(turn_time, 2))
        score *= self._neglect(geometry, free, headings)
        target = float(headings[(score * random.uniform(0.5, 1, len(score))).argmax()])

        by_band = deficit.reshape(-1, *SHAPE).mean(axis=(0, 2))
        band = random.choice(len(by_band), p=by_band / by_band.sum())
        wanted = reach * random.uniform(*DISTANCE_EDGES[band : band + 2])
        standoff = (
            0.0
            if random.random() < AT_THE_LIMIT
            else min(wanted, float(curves.gaps[0])) - curves.limit
        )
        speed = min(CRUISE, geometry.chassis.max_speed) * random.uniform(0.7, 1)
        # Full legs alone would shuttle between opposite corners.
        cut_short = random.random() < CUT_SHORT
        length = (2 * geometry.radius + reach) * random.uniform(0.4, 1) if cut_short else math.inf
        return Turn(target), Leg(target, speed, standoff, length)

    def _neglect(self, geometry: WanderGeometry, free: ClearanceMap, headings: Floats) -> Floats:
        """A weight for each heading, by how long the walls that way have gone unvisited. Between
        one pair of walls alone, the pen's solver cannot tell its width from its depth."""
        walls = free.walls()
        near = free.gaps[walls] < VISITED_WITHIN * geometry.robot.reach
        for wall in DIRECTIONS[walls[near & (free.ages[walls] < geometry.radius)]]:
            self.visited = np.where(
                abs(wrap(DIRECTIONS - wall)) < SAME_WALL, self.legs, self.visited
            )
        since = self.legs - self.visited[abs(wrap(DIRECTIONS - headings[:, None])).argmin(axis=1)]
        weights: Floats = (1 + since.clip(max=LONGEST_NEGLECT)) ** NEGLECT_POWER
        return weights


def _cells(geometry: WanderGeometry, free: ClearanceMap, headings: Floats) -> Ints:
    """The cell that each sensor would meet at each heading, among the walls in the map."""
    if not (walls := free.walls()).size:
        return np.full((len(headings), len(geometry.angles)), CELLS)
    normals = np.exp(1j * (headings[:, None, None] - DIRECTIONS[walls]))
    facing = (np.exp(1j * geometry.angles)[:, None] * normals).real.clip(1e-6)
    ranges = (
        free.gaps[walls] + geometry.radius - (geometry.positions[:, None] * normals).real
    ) / facing
    first = ranges.argmin(axis=2)[..., None]
    nearest, square = (np.take_along_axis(one, first, axis=2)[..., 0] for one in (ranges, facing))
    return cell_of(nearest / geometry.robot.reach, square)
