"""The simulated robot's imperfect, unequal sensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats
from proxirig.world.poses import compose, placements
from proxirig.world.rays import Hits
from proxirig.world.robot import Robot, Sensor
from proxirig_services.simulator.body import Place
from proxirig_services.simulator.settings import SimulatorSettings

INFRARED_FAN = np.radians([-12, -6, 0, 6, 12])
INFRARED_WEIGHTS = np.array([0.1, 0.24, 0.32, 0.24, 0.1])
ECHO_FADES_DEG = 25.0, 40.0  # of incidence: between them, ever fewer echoes come back


@dataclass(frozen=True)
class InfraredPart:
    # The response above the dark level, to a white wall seen square on.
    metres: tuple[float, ...]
    counts: tuple[float, ...]
    dark_level: float
    full_scale: float
    light_leak: float  # counts that full room light adds to a proximity reading
    ambient_in_the_dark: float


@dataclass(frozen=True)
class SonarPart:
    half_beam_deg: float
    turn: float  # seconds that each sonar takes; they fire one after another
    nearest: float
    farthest: float


# About 1000 at 3 cm, 500 at 5 cm, 220 at 10 cm and 120 at 20 cm.
KHEPERA_INFRARED = InfraredPart(
    metres=(0.005, 0.03, 0.05, 0.10, 0.20, 0.40, 2.0),
    counts=(6000, 900, 400, 120, 20, 2, 0.002),
    dark_level=100.0,
    full_scale=1023.0,
    light_leak=40.0,
    ambient_in_the_dark=1000.0,
)
# The firmware takes off the level that it found at power-on, and reports nothing below zero.
EPUCK_INFRARED = InfraredPart(
    metres=(0.003, 0.01, 0.02, 0.03, 0.04, 0.06, 0.10, 0.20, 2.0),
    counts=(3700, 1900, 600, 280, 160, 65, 18, 1.5, 0.001),
    dark_level=0.0,
    full_scale=4095.0,
    light_leak=10.0,
    ambient_in_the_dark=4000.0,
)
KHEPERA_SONAR = SonarPart(half_beam_deg=20.0, turn=0.02, nearest=0.25, farthest=2.5)
SRF02 = SonarPart(half_beam_deg=27.5, turn=0.07, nearest=0.16, farthest=6.0)
# By the profile's name. Any other robot gets the Khepera's parts.
INFRARED_PARTS = {"epuck": EPUCK_INFRARED}
SONAR_PARTS = {"srf02-trio": SRF02}


class Light:
    """Room light that wanders slowly, and is brighter from one side."""

    def __init__(self, change: float, random: np.random.Generator) -> None:
        self._change = change
        self._phases = random.uniform(0, math.tau, 3)

    def seen(self, headings: Floats, now: float) -> Floats:
        slow, quick, window = self._phases
        swing = 0.7 * math.sin(now / 14 + slow) + 0.3 * math.sin(now / 3.7 + quick)
        level: Floats = 0.5 * (1 + self._change * swing) * (1 + 0.15 * np.cos(headings - window))
        return level


class Infrared:
    def __init__(
        self, robot: Robot, settings: SimulatorSettings, random: np.random.Generator
    ) -> None:
        self.columns = [i for i, one in enumerate(robot.sensors) if one.kind == "infrared"]
        self._part = part = INFRARED_PARTS.get(robot.name, KHEPERA_INFRARED)
        self._curve = np.log(part.metres), np.log(part.counts)
        self._fans = _fans(placements(robot, robot.sensors)[self.columns], INFRARED_FAN)
        self._gains = 1 + settings.gain_spread * random.uniform(-1, 1, len(self.columns))
        self._light = Light(settings.light_change, random)
        self._random = random

    def beams(self, pose: Place) -> Floats:
        return compose(np.array(pose), self._fans)

    def read(
        self, beams: Floats, hits: Hits, reflectance: Floats, now: float
    ) -> tuple[Floats, Floats]:
        """Proximity, larger when nearer; and ambient light, smaller when brighter."""
        part = self._part
        curve = np.interp(np.log(hits.distance.clip(1e-3, 10)), *self._curve)
        echo = np.exp(curve) * hits.facing**0.7 * reflectance[hits.obstacle]
        signal = echo @ INFRARED_WEIGHTS
        light = self._light.seen(beams[:, len(INFRARED_FAN) // 2, 2], now)
        level = self._gains * (part.dark_level + part.light_leak * (light - 0.5) + signal)
        noise = self._random.normal(size=(2, len(level)))
        proximity = level + noise[0] * (4 + 4 * light + 0.03 * signal)
        ambient = part.ambient_in_the_dark - 600 * self._gains * light + 3 * noise[1]
        return proximity.round().clip(0, part.full_scale), ambient.round().clip(0, part.full_scale)


class Sonars:
    def __init__(self, robot: Robot, random: np.random.Generator) -> None:
        self.columns = [i for i, one in enumerate(robot.sensors) if one.kind != "infrared"]
        self._sensors = [robot.sensors[column] for column in self.columns]
        self._part = part = SONAR_PARTS.get(robot.name, KHEPERA_SONAR)
        beam = np.radians(np.linspace(-part.half_beam_deg, part.half_beam_deg, 11))
        self._fans = _fans(placements(robot, self._sensors), beam)
        self._scales = random.uniform(0.97, 1.03, len(self.columns))
        self._held = [sensor.no_echo_code or 0.0 for sensor in self._sensors]
        self._fired: int | None = None
        self._listening: list[int] = []
        self._random = random

    def fire(self, pose_at: Callable[[float], Place], now: float) -> Floats:
        """The beams of those whose turn has come, each from where the robot then was."""
        count, last = len(self.columns), math.floor(now / self._part.turn + 1e-6)
        first = last - count + 1 if self._fired is None else max(self._fired, last - count) + 1
        self._fired, turns = last, range(first, last + 1)
        self._listening = [turn % count for turn in turns]
        poses = np.array([pose_at(turn * self._part.turn) for turn in turns])
        return compose(poses.reshape(-1, 1, 3), self._fans[self._listening])

    def read(self, hits: Hits) -> list[float]:
        """Centimetres or a code: what each sonar heard when it last had its turn."""
        steepest = np.radians(self._random.uniform(*ECHO_FADES_DEG, (len(self._listening), 1)))
        echoes = np.where(hits.facing >= np.cos(steepest), hits.distance, np.inf).min(axis=1)
        for sonar, echo in zip(self._listening, echoes.tolist(), strict=True):
            self._held[sonar] = self._report(self._sensors[sonar], echo * self._scales[sonar])
        return self._held

    def _report(self, sensor: Sensor, echo: float) -> float:
        if echo > self._part.farthest or self._random.random() < 0.02:
            return sensor.no_echo_code or 0.0
        if echo < self._part.nearest and sensor.too_near_code is not None:
            return sensor.too_near_code
        if self._part is SRF02:
            # Deaf while it still rings, it hears the first repeat of the echo that comes later.
            echo *= math.ceil(SRF02.nearest / max(echo, 1e-3))
        return float(round(100 * echo + self._random.normal(0, 0.8)))


def _fans(mounts: Floats, angles: Floats) -> Floats:
    """[sensors, rays, 3], in the robot's frame."""
    fans = np.repeat(mounts[:, None], len(angles), axis=1)
    fans[..., 2] += angles
    return fans
