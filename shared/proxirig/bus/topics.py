"""The topic table. Subscriptions, health checks, recordings and `docs/bus.md` derive from it."""

from dataclasses import dataclass
from functools import cached_property

from proxirig.bus import housekeeping as h
from proxirig.bus import messages as m
from proxirig.errors import InputError

KB, MB = 2**10, 2**20
LIFETIME = 0.2  # of whatever keeps the motors turning; the gateway needs the rest of 300 ms
OWN_PREFIX = "lab/"  # of the topics that a lab adds


@dataclass(frozen=True)
class Topic:
    name: str
    schema: type[m.Message]
    owner: str
    rate: float | None = None  # Hz, typically; None where it is sent as things happen
    max_age: float | None = None  # seconds after `t` at which a message is stale
    newest_only: bool = False  # a reader that has fallen behind skips to the last one
    kept: bool = False  # latched: the last one is sent again whenever a reader joins
    stored: bool = False  # and it is given back to its owner after a restart
    needed: bool = False  # the rig is not ready without it
    image: bool = False  # bulky, so recorded only on request
    internal: bool = False  # housekeeping, which is not played back
    max_bytes: int = 256 * KB
    version: int = 1

    @cached_property
    def prefix(self) -> bytes:
        """What each of its frames begins with."""
        return self.name.encode() + b"\0"


_TABLE = [
    Topic("readings", m.Readings, "gateway", 20, LIFETIME, needed=True),
    Topic("pose", m.Pose, "tracker", 30, 0.25, needed=True),
    Topic("view", m.View, "tracker", kept=True),
    Topic("parked", m.Parked, "localiser", kept=True, stored=True),
    Topic("scan", m.RangeScan, "gateway", 10, 1.0),
    Topic("points", m.PointCloud, "matcher", 10, 1.0, newest_only=True, needed=True),
    Topic("mapped", m.LidarState, "matcher", kept=True, stored=True),
    Topic("sightings", m.Sightings, "tracker", 30, 0.25),
    Topic("preview", m.Preview, "tracker", 4, 1.0, newest_only=True, image=True, max_bytes=4 * MB),
    Topic("egomotion", m.Egomotion, "egomotion", 20, 0.25),
    Topic("ranges", m.Ranges, "inference", 20, LIFETIME, newest_only=True),
    Topic("desired", m.Desired, "control", 20, LIFETIME, newest_only=True),
    Topic("command", m.Command, "avoidance", 40, LIFETIME, newest_only=True),
    Topic("plan", m.Plan, "avoidance", 2, 2.0, newest_only=True, max_bytes=MB),
    Topic("wheels", m.Wheels, "gateway", 40, LIFETIME, newest_only=True),
    Topic("permit", m.Permit, "gateway", 5, kept=True),
    Topic("fence", m.Fence, "gateway", kept=True),
    Topic("latch", m.Latch, "gateway", kept=True, stored=True),
    Topic("task", m.Task, "control", 5, kept=True),
    Topic("drive", m.Drive, "labeler", kept=True, max_bytes=MB),
    Topic("coverage", m.Coverage, "labeler", 2, 2.0, newest_only=True),
    Topic("labelled", m.Labelled, "labeler"),
    Topic("training", m.Training, "trainer", kept=True),
    Topic("candidate", m.Candidate, "trainer", max_bytes=32 * MB),
    Topic("model", m.ModelInUse, "inference", kept=True, stored=True, max_bytes=32 * MB),
    Topic("sample", m.Sample, "simulator", 20, LIFETIME),
    Topic("frame", m.Frame, "simulator", 30, newest_only=True, image=True, max_bytes=32 * MB),
    Topic(
        "onboard", m.OnboardFrame, "simulator", 20, newest_only=True, image=True, max_bytes=8 * MB
    ),
    Topic("staged", m.Staged, "simulator", kept=True, max_bytes=MB),
    Topic("truth", m.Truth, "simulator", 20),
    Topic("notice", m.Notice, "any", kept=True),
    Topic("health", h.Health, "any", 5, internal=True),
    # Kept, since the supervisor starts before its readers, and lockstep waits for its first one.
    Topic("pulse", h.Pulse, "supervisor", 20, LIFETIME, kept=True, internal=True),
    Topic("status", h.Status, "supervisor", 5, kept=True, internal=True),
    Topic("recorded", h.Recorded, "recorder", kept=True, internal=True),
    Topic("journal", h.Journal, "any", 5, internal=True, max_bytes=64 * MB),
    Topic("tick", h.Tick, "simulator", internal=True),
    Topic("ack", h.Ack, "any", internal=True),
    Topic("gap", h.Gap, "recorder", internal=True),
]
TOPICS = {topic.name: topic for topic in _TABLE}
TOPIC_OF = {topic.schema: topic for topic in _TABLE}


def add_topic(name: str, schema: type[m.Message]) -> None:
    """Let a lab's own services exchange `schema` on the topic `lab/NAME`."""
    topic = Topic(OWN_PREFIX + name, schema, "any")
    TOPICS[topic.name] = TOPIC_OF[schema] = topic


def topic_named(name: str) -> Topic:
    if name.startswith(OWN_PREFIX):
        return TOPICS.get(name) or Topic(name, m.Message, "any")
    if name.lower() not in TOPICS:
        raise InputError(f"There is no topic `{name}`. Choose from: {', '.join(TOPICS)}.")
    return TOPICS[name.lower()]


def expiry(*inputs: m.Message) -> float:
    """When the first of these messages goes stale, and with it anything made from them."""
    return min(
        one.expires if isinstance(one, m.Velocity) else one.t + (TOPIC_OF[type(one)].max_age or 0)
        for one in inputs
    )
