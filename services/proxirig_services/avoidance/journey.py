"""One trip to a goal: when to look for a new way, where on it to head for, and when to give up."""

import math

import numpy as np
from msgspec import Struct, field

from proxirig.bus.messages import Outline, Point
from proxirig_services.avoidance.memory import Obstacles
from proxirig_services.avoidance.route import NEAR, TIGHT, Query, Search, search
from proxirig_services.avoidance.sight import Places

SOON, LATER = 0.3, 2.0  # seconds between searches when the way is in doubt, and when it is not
LOOK_AHEAD = 6  # places along the way: about two body radii
STUCK = 3.0  # seconds within half a radius, after which the way ahead counts as blocked
STUBBORN = 60.0  # the weight of such a block
TRAIL = 200  # places that it remembers having passed, half a radius apart
WAIT = 3.0  # seconds of looking round when there is no way
SECOND_LOOKS = 2  # times that it forgets all and tries again, in case something has moved


class Journey(Struct):
    goal: Point
    anchor: Point
    anchored_at: float
    way: Places = field(default_factory=lambda: np.empty(0, complex))
    planned_at: float = -math.inf
    doubted: bool = False
    query: Query | None = None  # the search under way
    slices: int = 0  # of it, so far
    dead_ends: int = 0
    unreachable: bool = False
    trail: tuple[Point, ...] = ()  # earlier anchors


class Guide:
    def __init__(self, radius: float, turning_time: float) -> None:
        self._radius, self._patience = radius, STUCK + turning_time
        self._running: tuple[Query, Search] | None = None

    def head_for(
        self,
        journey: Journey,
        obstacles: Obstacles,
        fence: Outline | None,
        here: complex,
        now: float,
    ) -> complex | None:
        """The place to steer towards, if a way is known."""
        if not journey.query and now - journey.planned_at > (SOON if journey.doubted else LATER):
            journey.planned_at, journey.doubted = now, False
            self._plan(journey, obstacles, fence, here)
        if journey.query:
            self._search_on(journey, journey.query, obstacles, here, now)
        if not len(journey.way):
            return None
        gaps = np.abs(journey.way[: 4 * LOOK_AHEAD] - here)
        journey.way = journey.way[(nearest := int(gaps.argmin())) :]
        journey.doubted |= gaps.item(nearest) > self._radius
        target: complex = journey.way.item(min(LOOK_AHEAD, len(journey.way) - 1))
        self._notice_stuck(journey, obstacles, here, target, now)
        return target

    def note(self, journey: Journey, found: list[complex]) -> None:
        if found and len(journey.way) and not journey.doubted:
            gap = float(np.abs(journey.way[:, None] - found).min())
            journey.doubted = gap < TIGHT * self._radius

    def _plan(
        self, journey: Journey, obstacles: Obstacles, fence: Outline | None, here: complex
    ) -> None:
        goal, start = complex(*journey.goal), (here.real, here.imag)
        if not len(obstacles.places) and not fence:
            length = abs(goal - here)
            along = np.arange(0, min(length, 100 * self._radius), self._radius / 3)
            journey.way = np.append(here + (goal - here) / (length or 1.0) * along, goal)
        else:
            known = obstacles.places.copy()
            journey.query = Query(start, journey.goal, known, fence, self._radius, journey.trail)
            journey.slices = 0

    def _search_on(
        self, journey: Journey, query: Query, obstacles: Obstacles, here: complex, now: float
    ) -> None:
        """One slice at each call. After a restore, the search is first run up to where it was."""
        if not self._running or self._running[0] is not query:
            self._running = query, search(query)
            for _ in range(journey.slices):
                next(self._running[1])
        journey.slices += 1
        try:
            next(self._running[1])
        except StopIteration as end:
            journey.query = self._running = None
            if end.value is not None:
                journey.way = end.value
                return
            journey.way, journey.doubted = np.empty(0, complex), True
            journey.dead_ends += 1
            journey.planned_at = journey.anchored_at = now + WAIT
            journey.unreachable = journey.dead_ends > SECOND_LOOKS
            obstacles.keep(np.abs(obstacles.places - here) < NEAR * self._radius)

    def _notice_stuck(
        self, journey: Journey, obstacles: Obstacles, here: complex, target: complex, now: float
    ) -> None:
        if abs(here - complex(*journey.anchor)) > self._radius / 2:
            journey.trail = (*journey.trail[-TRAIL:], journey.anchor)
            journey.anchor, journey.anchored_at = (here.real, here.imag), now
        elif now - journey.anchored_at > self._patience:
            ahead = (target - here) / (abs(target - here) or 1.0)
            obstacles.add([(here + ahead * TIGHT * self._radius, 0.0)], STUBBORN)
            journey.anchored_at, journey.doubted = now, True
