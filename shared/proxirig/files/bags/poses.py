"""A bag's odometry, and its poses from motion capture or a localiser: from a topic or from tf."""

import posixpath
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from proxirig.arrays import Floats
from proxirig.errors import InputError
from proxirig.files.bags.bag import ODOMETRY, POSE_TYPES, Bag
from proxirig.files.bags.clocks import Stamps, on_clock
from proxirig.files.bags.fields import is_named, pose_numbers, stamp_of
from proxirig.files.bags.frames import matrices
from proxirig.files.hints import NO_HINTS, AmbiguousInputError, Choice, Hints
from proxirig.files.logs import PoseLog
from proxirig.files.trackers.floor import FRAMES
from proxirig.world.robot import RosTopics

BASE_FRAMES = "base_link", "base_footprint"
MIN_POSES = 10  # fewer are goals or first guesses
MIN_BEAMS = 48  # a `LaserScan` with fewer is a ring of proximity sensors


class BagOdometry:
    """From an `Odometry` topic, or else from the transform that moves the robot's base frame."""

    def __init__(self, bag: Bag, ros: RosTopics, namespace: str) -> None:
        self._bag, frames = bag, bag.frames
        topics = [name for name in bag.of_type(ODOMETRY) if _has_poses(bag, name)]
        if (named := ros.odometry) and not bag.has(named):  # a model runs without it too
            bag.note(f"there are no messages on {named}, the profile's odometry.")
            named = None
        self.topic = preferred_topic(bag, topics, "odometry", named, namespace)
        moved = getattr(bag.first(self.topic), "child_frame_id", "") if self.topic else ""
        usual = [one for name in BASE_FRAMES for one in frames.names if is_named(one, name)]
        usual.sort(key=lambda frame: -_shared(f"/{frame}", namespace))
        self._moved = frames.find(moved) or next(iter(usual), moved.strip("/"))
        self.base_frame = ros.base_frame or self._moved
        self.name = self.topic or "the odometry in tf"

    @cached_property
    def recorded(self) -> tuple[Stamps, Floats] | None:
        """The base frame's poses [rows, 3], in the order of receipt."""
        frames, moved = self._bag.frames, self._moved
        if self.topic:
            stamps, transforms = _topic_history(self._bag, self.topic)
        else:
            chain = frames.ancestors(frames.find(self.base_frame) or self.base_frame)[:-1]
            moving = [child for child in chain if not frames.edges[child].fixed]
            if not moving:
                return None
            stamps, transforms = frames.history(moved := moving[0])
        if offset := frames.placement(self.base_frame, moved):
            x, y, half = offset.x, offset.y, offset.angle / 2
            transforms = transforms @ matrices(
                np.array([[x, y, 0, 0, 0, np.sin(half), np.cos(half)]])
            )
        poses = _on_floor(transforms, "z")
        valid = np.isfinite(poses).all(axis=1)
        if valid.sum() < 2:
            return None
        return Stamps(stamps.received[valid], stamps.stamped[valid]), poses[valid]

    def on_own_clock(self) -> PoseLog | None:
        if not (recorded := self.recorded):
            return None
        t, order = np.unique(on_clock(recorded[0], None, 0)[0], return_index=True)
        return PoseLog(t, recorded[1][order], self._bag.source, tuple(self._bag.notes))


def read_bag_odometry(bag: Bag) -> PoseLog | None:
    return BagOdometry(bag, RosTopics(), "/").on_own_clock()


def read_bag_poses(bag: Bag, hints: Hints = NO_HINTS) -> PoseLog:
    """`hints.body` is a topic, a frame, or PARENT:FRAME. A frame alone is placed in its root."""
    if (up := (hints.up or "z").lower()) not in FRAMES:
        raise InputError(f"--up {hints.up} is not an axis. Give x, y or z.")
    body = hints.body or _usual_body(bag)
    parent, _, child = body.rpartition(":")
    topics = [name for name in bag.of_type(*POSE_TYPES, ODOMETRY) if is_named(name, body)]
    if topics:
        stamps, transforms = _topic_history(bag, bag.find(body, "--body"))
        t = on_clock(stamps, None, 0)[0]
    elif (frame := bag.frames.find(child)) and frame in bag.frames.edges:
        t, transforms = _frame_history(bag, frame, parent)
    else:
        known = ", ".join(_bodies(bag)) or "none"
        raise InputError(f"{bag.source} has no poses of `{body}`. For --body it has: {known}.")
    poses = _on_floor(transforms, up)
    tracked = np.isfinite(poses).all(axis=1)
    t, order = np.unique(t[tracked], return_index=True)
    if len(t) < 2:
        raise InputError(f"{bag.source}: `{body}` is never tracked. Check --body.")
    taken = f"{bag.source}: took the poses of {body}."
    return PoseLog(t, poses[tracked][order], bag.source, tuple(bag.notes), taken)


def preferred_topic(
    bag: Bag, topics: Sequence[str], key: str, named: str | None, namespace: str
) -> str | None:
    """The one that the profile names under [ros] as `key`. Failing that, the one nearest the
    sensors' namespace, with the usual name, or with the most messages."""
    if named:
        return bag.find(named, f"`{key}` under [ros]")

    def merit(name: str) -> tuple[int, bool, bool, int]:
        usual = key[:4]  # odom, scan
        return (
            _shared(name, namespace),
            is_named(name, usual),
            usual in name,
            bag.topics[name].count,
        )

    chosen = max(topics, key=merit, default=None)
    if len(topics) > 1:
        others = ", ".join(name for name in topics if name != chosen)
        bag.note(f"took {chosen}, not {others}. `{key}` under [ros] in a profile overrides this.")
    return chosen


def namespace_of(topics: Iterable[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(topic) for topic in topics])


def is_lidar(bag: Bag, topic: str) -> bool:
    return len(getattr(bag.first(topic), "ranges", ())) >= MIN_BEAMS


def _shared(name: str, namespace: str) -> int:
    """How many leading namespaces two names have in common."""
    return posixpath.commonpath([name, namespace]).rstrip("/").count("/")


def _has_poses(bag: Bag, topic: str) -> bool:
    return (first := bag.first(topic)) is not None and any(pose_numbers(first)[3:])


def _pose_topics(bag: Bag) -> list[str]:
    return [name for name in bag.of_type(*POSE_TYPES) if bag.topics[name].count >= MIN_POSES]


def _bodies(bag: Bag) -> list[str]:
    moving = [child for child, edge in bag.frames.edges.items() if not edge.fixed]
    return [*_pose_topics(bag), *bag.of_type(ODOMETRY), *moving]


def _usual_body(bag: Bag) -> str:
    """The base frame where a localiser places it, which is denser than the localiser's topic.
    Otherwise the only topic of poses. Odometry drifts, so it is never taken unasked."""
    frames, topics = bag.frames, _pose_topics(bag)
    bases = [one for name in BASE_FRAMES for one in frames.names if is_named(one, name)]
    chain = frames.ancestors(bases[0]) if bases else []
    if len(topics) <= 1 and any(is_named(frame, "odom") for frame in chain[1:-1]):
        return f"{chain[-1]}:{chain[0]}"
    if len(bodies := _bodies(bag) if len(topics) != 1 else topics) == 1 and (
        topics or not (bag.of_type(ODOMETRY) or any("odom" in frame for frame in chain))
    ):
        return bodies[0]
    if not bodies:
        raise InputError(f"{bag.source} has no topic of poses, and no frame that moves in tf.")
    choices = [Choice(f"it is {body}", ("--body", body)) for body in bodies[:8]]
    raise AmbiguousInputError(f"{bag.source}: say which poses are the robot's.", choices)


def _topic_history(bag: Bag, topic: str) -> tuple[Stamps, Floats]:
    if bag.topics[topic].type not in (*POSE_TYPES, ODOMETRY):
        raise InputError(f"{bag.source}: {topic} holds {bag.topics[topic].type}, not poses.")
    rows = [(received, stamp_of(one), *pose_numbers(one)) for received, one in bag.messages(topic)]
    table = np.array(rows).reshape(-1, 9)
    return Stamps(table[:, 0], table[:, 1]), matrices(table[:, 2:])


def _frame_history(bag: Bag, frame: str, parent: str) -> tuple[Floats, Floats]:
    """At the stamps of the lowest moving transform. Those above it are held in between."""
    frames = bag.frames
    chain = frames.ancestors(frame)
    if (root := frames.find(parent) if parent else chain[-1]) not in chain[1:]:
        raise InputError(f"{bag.source}: in tf, {frame} lies under {', '.join(chain[1:])} only.")
    t, clock, transforms = np.empty(0), None, np.eye(4)
    for child in chain[: chain.index(root)]:
        if frames.edges[child].fixed:
            transforms = frames.edges[child].transform @ transforms
            continue
        stamps, each = frames.history(child)
        # AMCL dates its correction ahead, which this takes for another clock and undoes.
        times, order = np.unique(on_clock(stamps, clock, 0.3)[0], return_index=True)
        if clock is None:
            t, clock = times, stamps
        latest = times.searchsorted(t, "right") - 1
        transforms = np.where(latest[:, None, None] < 0, np.nan, each[order][latest]) @ transforms
    return t, np.broadcast_to(transforms, (len(t), 4, 4))


def _on_floor(transforms: Floats, up: str) -> Floats:
    turned = FRAMES[up] @ transforms[:, :3]
    return np.column_stack([turned[:, :2, 3], np.arctan2(turned[:, 1, 0], turned[:, 0, 0])])
