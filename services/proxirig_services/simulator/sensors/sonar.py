"""Sonars, which fire one after another and report the first echo."""

import math
from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.world.parts import PER_METRE
from proxirig.world.poses import compose, wrap
from proxirig.world.rays import RayHits, Scene
from proxirig_services.simulator.sensors.beams import Moment, MountedParts, SensorGroup

MISSED = 0.02  # the share of echoes that are lost at random
NOISE = 0.008  # metres
RETRACED = math.radians(10)  # a reflected ping is heard if it comes back this near to the sonar
SURFACE_OFFSET = 1e-6  # metres, so that a reflected ray does not hit the same surface


@dataclass(frozen=True)
class SonarPhysics:
    half_beam_deg: float
    slot: float  # seconds that each sonar takes
    rays: int = 11
    # Of incidence: between these angles, ever fewer echoes come straight back.
    fades_deg: tuple[float, float] = (25.0, 40.0)
    second_bounce: float = 0.0
    # A wall's end scatters a weak echo in all directions. It fades from half this range on.
    edge_range: float = 0.0
    mount_error_deg: float = 0.0
    # An echo within the ring-down time is missed, and its first multiple after it is reported.
    hears_repeats: bool = False


PHYSICS = {
    "khepera4-sonar": SonarPhysics(half_beam_deg=20.0, slot=0.02),
    "srf02": SonarPhysics(half_beam_deg=27.5, slot=0.07, hears_repeats=True),
    "hc-sr04": SonarPhysics(
        half_beam_deg=15.0,
        slot=0.06,
        rays=25,
        fades_deg=(8.0, 22.0),
        second_bounce=0.5,
        edge_range=1.0,
        mount_error_deg=1.5,
        hears_repeats=True,
    ),
}


class Sonars(SensorGroup):
    def __init__(self, mounted: MountedParts) -> None:
        self._physics = physics = PHYSICS[mounted.part.name]
        fan = np.radians(np.linspace(-physics.half_beam_deg, physics.half_beam_deg, physics.rays))
        super().__init__(mounted, fan, mounted.mount_errors(physics.mount_error_deg))
        chosen = mounted.settings.second_bounce
        self._second_bounce = physics.second_bounce if chosen is None else chosen
        self._too_near = [sensor.too_near_code for sensor in mounted.sensors]
        self._scales = self._random.uniform(0.97, 1.03, len(self.columns))
        self.values = self._no_echo.copy()
        self._fired: int | None = None

    def aim(self, moment: Moment) -> Floats:
        """Each from where the robot was when its turn came."""
        count, last = len(self.columns), math.floor(moment.now / self._physics.slot + 1e-6)
        first = last - count + 1 if self._fired is None else max(self._fired, last - count) + 1
        self._fired, turns = last, range(first, last + 1)
        self._listening = [turn % count for turn in turns]
        poses = np.array([moment.body.pose_at(turn * self._physics.slot) for turn in turns])
        self._beams = compose(poses.reshape(-1, 1, 3), self._fans[self._listening])
        return self._beams

    def read(self, hits: RayHits, moment: Moment) -> None:
        random, count = self._random, len(self._listening)
        steepest = np.radians(random.uniform(*self._physics.fades_deg, (count, 1)))
        echoes = np.where(hits.facing >= np.cos(steepest), hits.distance, np.inf).min(axis=1)
        scene, edge_range = moment.body.scene, self._physics.edge_range
        for ping, (sonar, direct) in enumerate(zip(self._listening, echoes.tolist(), strict=True)):
            beam, echo = self._beams[ping], direct
            if edge_range:
                within = min(echo, edge_range * random.uniform(0.5, 1))
                echo = min(echo, _nearest_edge(scene, beam, within))
            if self._second_bounce and echo == math.inf and random.random() < self._second_bounce:
                first = RayHits._make(column[ping] for column in hits)
                echo = _by_second_bounce(scene, beam, first)
            self.values[sonar] = self._report(sonar, echo * self._scales[sonar])

    def _report(self, sonar: int, echo: float) -> float:
        part = self.part
        if echo > part.farthest or self._random.random() < MISSED:
            return float(self._no_echo[sonar])
        if echo < part.nearest and (code := self._too_near[sonar]) is not None:
            return code
        if self._physics.hears_repeats:
            echo *= math.ceil(part.nearest / max(echo, 1e-3))
        return float(round(PER_METRE[part.unit] * (echo + self._random.normal(0, NOISE))))


def _nearest_edge(scene: Scene, beam: Floats, within: float) -> float:
    """The distance to the nearest end of a wall that is in the beam and not hidden."""
    (x, y, right), left = beam[0], beam[-1, 2]
    dx, dy = (scene.walls.reshape(-1, 2) - (x, y)).T
    distance, bearing = np.hypot(dx, dy), np.arctan2(dy, dx)
    near = (distance < within) & ((bearing - right) % math.tau < left - right)
    if not near.any():
        return math.inf
    distance, rays = distance[near], np.column_stack(np.broadcast_arrays(x, y, bearing[near]))
    seen = scene.cast(rays).distance > distance - SURFACE_OFFSET
    return float(distance[seen].min(initial=math.inf))


def _by_second_bounce(scene: Scene, rays: Floats, first: RayHits) -> float:
    """Half the shortest round trip of a ping that a slanted surface reflects onto another."""
    met = np.isfinite(first.distance)
    rays, out = rays[met], first.distance[met]
    onward = _reflected(scene, rays, out, first.obstacle[met])
    second = scene.cast(onward)
    met = np.isfinite(second.distance)
    rays, out, across = rays[met], out[met], second.distance[met]
    back = _reflected(scene, onward[met], across, second.obstacle[met])
    # Met square on, it returns the way that it came. Out of a corner, it comes straight back.
    retraced = second.facing[met] > math.cos(RETRACED)
    dx, dy = (rays - back)[:, :2].T
    home = np.hypot(dx, dy)
    direct = np.abs(wrap(np.arctan2(dy, dx) - back[:, 2])) < RETRACED
    direct &= scene.cast(back).distance > home
    trips = np.concatenate([2 * (out + across)[retraced], (out + across + home)[direct]])
    return float(trips.min(initial=math.inf)) / 2


def _reflected(scene: Scene, rays: Floats, distance: Floats, obstacle: Ints) -> Floats:
    """The rays [n, 3] as they leave the obstacles that they met at these distances."""
    direction = np.exp(1j * rays[:, 2])
    place = rays[:, 0] + 1j * rays[:, 1] + (distance - SURFACE_OFFSET) * direction
    x1, y1, x2, y2 = scene.walls.T
    along = np.concatenate([x2 - x1 + 1j * (y2 - y1), scene.cylinders[:, :2] @ [1, 1j]])[obstacle]
    tangent = np.where(obstacle < len(scene.walls), along, 1j * (place - along))
    return np.column_stack([place.real, place.imag, 2 * np.angle(tangent) - rays[:, 2]])
