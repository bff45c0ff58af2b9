"""Vectorised ray casting and clearance against an arena's walls and cylinders."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.world.arena import Arena
from proxirig.world.poses import compose, placements
from proxirig.world.robot import Robot

PAIRS_AT_ONCE = 50_000  # of rays and obstacles: keeps the temporaries in cache
SEAM = 1e-9  # walls overlap by this share, so that no ray slips through a corner


class Hits(NamedTuple):
    distance: Floats  # inf where nothing is hit
    facing: Floats  # cosine of the angle of incidence: 1 square on, 0 grazing or no hit
    obstacle: Ints  # walls first, then cylinders; -1 where nothing is hit


class Scene:
    """An arena's obstacles as arrays, built once and queried often."""

    def __init__(self, arena: Arena) -> None:
        self.walls = np.array(arena.walls, dtype=float).reshape(-1, 4)
        self.cylinders = np.array(arena.cylinders, dtype=float).reshape(-1, 3)
        self._count = arena.obstacle_count

    def cast(self, rays: Floats) -> Hits:
        """What each ray, a pose [..., 3], meets first."""
        flat = rays.reshape(-1, 3)
        distance, facing = np.full(len(flat), np.inf), np.zeros(len(flat))
        obstacle = np.full(len(flat), -1, dtype=np.intp)
        for block in self._blocks(len(flat)):
            x, y, angle = flat[block].T
            dx, dy = np.cos(angle), np.sin(angle)
            for first_number, meet, shapes in (
                (0, self._meet_walls, self.walls),
                (len(self.walls), self._meet_cylinders, self.cylinders),
            ):
                if len(shapes):
                    distances, facings = meet(x, y, dx, dy)
                    first = distances.argmin(axis=1)
                    pick = np.arange(len(first)), first
                    nearer = (nearest := distances[pick]) < distance[block]
                    np.copyto(distance[block], nearest, where=nearer)
                    np.copyto(facing[block], facings[pick], where=nearer)
                    np.copyto(obstacle[block], first + first_number, where=nearer)
        shape = rays.shape[:-1]
        return Hits(distance.reshape(shape), facing.reshape(shape), obstacle.reshape(shape))

    def cast_each(self, *groups: Floats) -> Iterator[Hits]:
        """`cast` for each group. With few rays, the cost is per call, so they share one."""
        hits, end = self.cast(np.concatenate([group.reshape(-1, 3) for group in groups])), 0
        for group in groups:
            part = slice(end, end := end + group.size // 3)
            yield Hits._make(column[part].reshape(group.shape[:-1]) for column in hits)

    def true_distances(self, robot: Robot, poses: Floats) -> Floats:
        """The distance along each of the robot's rays at poses [..., 3], capped at its reach."""
        rays = compose(poses[..., None, :], placements(robot, robot.rays))
        return np.minimum(self.cast(rays).distance, robot.reach)

    def clearance(self, points: Floats) -> Floats:
        """The distance from each point [..., 2] to the nearest surface; negative in a cylinder."""
        flat = points.reshape(-1, 2)
        nearest = np.full(len(flat), np.inf)
        x1, y1, x2, y2 = self.walls.T[..., None]
        cx, cy, radius = self.cylinders.T[..., None]
        ex, ey = x2 - x1, y2 - y1
        for block in self._blocks(len(flat)):
            x, y = flat[block].T
            along = np.clip(((x - x1) * ex + (y - y1) * ey) / (ex * ex + ey * ey), 0, 1)
            to_walls = np.hypot(x1 + along * ex - x, y1 + along * ey - y)
            to_cylinders = np.hypot(cx - x, cy - y) - radius
            nearest[block] = np.concatenate([to_walls, to_cylinders]).min(axis=0)
        return nearest.reshape(points.shape[:-1])

    def _blocks(self, length: int) -> Iterator[slice]:
        if self._count:
            step = max(1, PAIRS_AT_ONCE // self._count)
            yield from (slice(start, start + step) for start in range(0, length, step))

    def _meet_walls(self, x: Floats, y: Floats, dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
        """Distances and facings, as [rays, walls]."""
        x1, y1, x2, y2 = self.walls.T[..., None]
        ex, ey, ox, oy = x2 - x1, y2 - y1, x1 - x, y1 - y
        cross = dx * ey - dy * ex
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            distance = (ox * ey - oy * ex) / cross
            along = (ox * dy - oy * dx) / cross
        hit = (distance >= 0) & (np.abs(along - 0.5) <= 0.5 + SEAM)
        return np.where(hit, distance, np.inf).T, (np.abs(cross) / np.hypot(ex, ey)).T

    def _meet_cylinders(
        self, x: Floats, y: Floats, dx: Floats, dy: Floats
    ) -> tuple[Floats, Floats]:
        """A ray's line passes through few cylinders, so only those pairs are worked out."""
        cx, cy, radii = self.cylinders.T
        asides = np.array([dy, -dx]).T @ self.cylinders[:, :2].T
        asides -= (x * dy - y * dx)[:, None]
        pairs = np.flatnonzero(np.abs(asides) <= radii)
        ray, cylinder = np.divmod(pairs, len(radii))
        ahead = (cx[cylinder] - x[ray]) * dx[ray] + (cy[cylinder] - y[ray]) * dy[ray]
        radius = radii[cylinder]
        half_chord = np.sqrt(radius**2 - asides.take(pairs) ** 2)
        distance, facing = np.full(asides.shape, np.inf), np.empty(asides.shape)
        entry = np.maximum(ahead - half_chord, 0.0)  # zero from inside
        distance.put(pairs, np.where(ahead + half_chord >= 0, entry, np.inf))
        facing.put(pairs, half_chord / radius)
        return distance, facing
