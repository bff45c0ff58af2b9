"""The simulator's body and sensors, for firmware to work."""

import threading

import numpy as np

from proxirig.world.rays import Scene
from proxirig_services.simulator.body import Body
from proxirig_services.simulator.sensors import Infrared, Sonars
from proxirig_services.simulator.settings import SimulatorSettings

TICK = 0.01


class World:
    """Time is whatever `clock` says: the wall's, or a test's own."""

    def __init__(self, robot, arena, clock, seed=0, chassis=None):
        settings, scene = SimulatorSettings(), Scene(arena)
        body, infrared, sonars, surfaces = np.random.default_rng(seed).spawn(4)
        self.robot, self.clock, self.lock = robot, clock, threading.RLock()
        self.body = Body(chassis or robot.chassis(), settings.slip, body)
        self.body.put(scene, arena.start or (0.0, 0.0, 0.0), clock())
        self.on_tick = lambda: None
        self._shades = np.append(surfaces.uniform(*settings.reflectance, arena.obstacle_count), 0)
        self._infrared, self._sonars = Infrared(robot, settings, infrared), Sonars(robot, sonars)

    def advance(self):
        with self.lock:
            now = self.clock()
            while self.body.now + TICK <= now + 1e-6:
                self.on_tick()
                self.body.advance(self.body.now + TICK)

    def infrared(self, bearings):
        """Proximity and ambient light, of the sensors at these angles."""
        beams = self._infrared.beams(self.body.pose)
        both = self._infrared.read(beams, self.body.scene.cast(beams), self._shades, self.body.now)
        return [self._pick(self._infrared.columns, values, bearings) for values in both]

    def sonar(self, bearings):
        beams = self._sonars.fire(self.body.pose_at, self.body.now)
        values = self._sonars.read(self.body.scene.cast(beams))
        return self._pick(self._sonars.columns, values, bearings)

    def _pick(self, columns, values, bearings):
        at = {self.robot.sensors[c].angle_deg: v for c, v in zip(columns, values, strict=True)}
        return [int(at[bearing]) for bearing in bearings]
