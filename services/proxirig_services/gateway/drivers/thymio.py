"""The Thymio II, through Aseba on its USB cable, its wireless dongle or TCP.

The driver loads `thymio.asm`, which is a watchdog and integrates the measured wheel speeds.
"""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from proxirig.bus.messages import Sample
from proxirig.driver import Driver
from proxirig.rig.config import Rig
from proxirig_services.gateway.drivers.aseba import AsebaClient
from proxirig_services.gateway.drivers.common import Encoders, SensorOrder, scaled_within
from proxirig_services.gateway.drivers.line_protocol import ATTEMPTS
from proxirig_services.gateway.drivers.wire import Wire, WireSettings

TCP_PORT = 33333
PROGRAM = Path(__file__).with_suffix(".asm")
TICK, HOLD = 0.01, 20  # seconds; and the ticks from a reading until speeds based on it expire
DRIVE, READ, REPLY = 0xE70, 0xE71, 0xE72  # user events, far from those that other programs number
REPLY_WORDS = 13
FULL_TARGET = 500
ROBOT_SPEED, SIMULATED_SPEED = 0.20, 0.166  # m/s at that target: the maker's figure, and Enki's
BEARINGS = {"infrared": (40, 20, 0, -20, -40, 178, -178)}
TARGETS = "motor.left.target", "motor.right.target"
NEEDED = {*TARGETS, "motor.left.speed", "prox.horizontal", "prox.ground.delta"}
FAINTEST, JUMP = 1220, 1000  # Enki's reading at the end of a ray; more than one step's change
EDGE = 130  # the `prox.ground.delta` under which the firmware's own behaviours stop (its mode.c)
ADVICE = "Check that the robot is on, and that any dongle is paired with it"


class ThymioSettings(WireSettings, frozen=True, kw_only=True):
    node: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    full_speed: Annotated[float, Meta(ge=0.1, le=0.3)] | None = None  # m/s at FULL_TARGET
    drop_below: Annotated[int, Meta(ge=0, le=1023)] = EDGE  # a floor sensor's reading; 0 for never


class Thymio(Driver):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self._settings = rig.settings("link", ThymioSettings)
        self._order = SensorOrder(rig.robot, "thymio", BEARINGS)
        self._wire = Wire(self._settings, TCP_PORT)
        self._client = AsebaClient(self._wire)
        self._encoders: Encoders | None = None
        self._node = self._settings.node
        self._stale_rays: StaleRayFilter | None = None
        self._sequence = self._tick = 0
        self._unit = 0.0  # m/s for each unit of a target; zero until the program runs

    def run_on(self, speed: float) -> float:
        return speed * (HOLD + 1) * TICK + self.rig.chassis().braking_distance(speed)

    def open(self) -> None:
        self._wire.open()
        client = self._client
        client.describe(node := self._find_node())
        if not client.node.var_offset.keys() >= NEEDED:
            raise OSError(f"{self._settings.port} leads to {client.node.name!r}, not to a Thymio")
        self._node = node  # after a lost link, no other robot will do
        # Loading a program pauses any watchdog, and leaves the motors as they are.
        for target in TARGETS:
            client.set(target, 0)
        if any(map(client.get, TARGETS)):
            raise OSError("the Thymio's own program keeps its motors on. Switch it off and on")
        simulated = "_vbat" not in client.node.var_offset  # the battery's voltage
        self._stale_rays = (self._stale_rays or StaleRayFilter()) if simulated else None
        usual = SIMULATED_SPEED if simulated else ROBOT_SPEED
        client.run(self._program())
        self._unit = (self._settings.full_speed or usual) / FULL_TARGET
        self._encoders = self._encoders or Encoders(16, self._unit * TICK)
        self._encoders.reset()
        self.read()

    def drive(self, left: float, right: float) -> None:
        if self._unit:
            targets = scaled_within(left / self._unit, right / self._unit, FULL_TARGET)
            self._client.send(DRIVE, self._client.node.node_id, self._tick, *map(round, targets))

    def read(self) -> Sample:
        assert self._encoders
        t, (self._tick, *words) = self._request_reading()
        sums, ground, proximity = words[:2], words[2:4], words[4:]
        if self._stale_rays:
            proximity = self._stale_rays.apply(proximity)
        return Sample(
            t=t,
            values=self._order.arrange(infrared=proximity),
            wheels=self._encoders.update(sums, t),
            drop=min(ground) < self._settings.drop_below,
        )

    def close(self) -> None:
        self._unit = 0.0
        self._wire.close()

    def _program(self) -> str:
        symbols = {"NODE": self._node, "HOLD": HOLD, "DRIVE": DRIVE, "READ": READ, "REPLY": REPLY}
        definitions = "".join(f"{name}: equ {value}\n" for name, value in symbols.items())
        return definitions + PROGRAM.read_text("ascii")

    def _find_node(self) -> int:
        port, found = self._settings.port, self._client.discover(self._node)
        if self._node in found or (self._node is None and len(found) == 1):
            return self._node or found.pop()
        if not found:
            raise OSError(f"{port} does not answer. {ADVICE}")
        ids = ", ".join(map(str, sorted(found)))
        if self._node:
            raise OSError(f"on {port} node {self._node} does not answer, only {ids}. {ADVICE}")
        raise OSError(f"on {port} the nodes {ids} answer. Choose one with `node` under [link]")

    def _request_reading(self) -> tuple[float, list[int]]:
        """The time of the request that was answered, and the reply's words after its number."""
        asked_at: dict[int, float] = {}
        for _ in range(ATTEMPTS):
            self._sequence = (self._sequence + 1) % 2**16
            asked_at[self._sequence] = self.now()
            self._client.send(READ, self._client.node.node_id, self._sequence)
            for words in self._client.events(REPLY, self._settings.timeout):
                if len(words) == REPLY_WORDS and words[0] in asked_at:
                    return asked_at[words[0]], words[1:]
        raise OSError(f"{self._settings.port} does not answer")


class StaleRayFilter:
    """Removes an artefact of Debian's Aseba Playground. It is never applied to a real robot.

    Each simulated sensor adds up three rays, and a ray that misses keeps its last value. So where
    only an outer ray meets anything, the reading jumps to what means 4 cm or less. A true approach
    gets there by degrees.
    """

    def __init__(self) -> None:
        self._last: list[int] = []

    def apply(self, readings: list[int]) -> list[int]:
        self._last = [
            FAINTEST if value >= max(0.98 * 3 * FAINTEST, before + JUMP) else value
            for value, before in zip(readings, self._last or readings, strict=True)
        ]
        return self._last
