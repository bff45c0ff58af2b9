"""Labelled drives from the simulator, with no other service involved."""

from dataclasses import replace

import numpy as np

from proxirig.bus.messages import Sample, Truth, Wheels
from proxirig.bus.orders import Stage
from proxirig.bus.stepped import SteppedRunner
from proxirig.files.collect import sensor_log
from proxirig.rig.config import Rig, RigFile
from proxirig.world.arena import Arena, box
from proxirig.world.rays import Scene
from proxirig.world.robot import load_robot
from proxirig_services.simulator.service import Simulator

SQUARE = Arena(walls=box(0.8, 0.8))


def clutter(seed):
    """A 2 m room with loose walls and cylinders, clear around the origin."""
    random = np.random.default_rng(seed)
    places = [p for p in random.uniform(-0.9, 0.9, (40, 2)) if np.hypot(*p) > 0.35][:12]
    halves = random.uniform(-0.15, 0.15, (4, 2))
    walls = [(*(p - h).tolist(), *(p + h).tolist()) for p, h in zip(places, halves, strict=False)]
    cylinders = [(*p.tolist(), float(random.uniform(0.02, 0.08))) for p in places[4:]]
    return Arena(walls=(*box(2, 2), *walls), cylinders=tuple(cylinders))


def simulated_drive(arena, seconds, seed=0, unit=0, robot=None, **simulator):
    """A labelled SensorLog and the true pose [rows, 3] at each of its rows.

    `unit` seeds the robot's sensors: keep it the same for training and testing. `seed` varies the
    path, the light and the reflectances. Other keywords are `[simulator]` settings.
    """
    robot = robot or load_robot("khepera4")
    runner = _simulator(robot, unit, simulator)
    for _ in range(seed % 16 + 1):
        runner.order(Stage(arena=arena))
    runner.run(1.0 + 7 * (seed % 16))
    samples, truths = runner.watch(Sample), runner.watch(Truth)
    random, scene, chassis = np.random.default_rng(seed), Scene(arena), robot.chassis()
    v = omega = 0.0
    for step in range(round(seconds / 0.05)):
        runner.run(0.05)
        x, y, theta = truths[-1].x, truths[-1].y, truths[-1].theta
        if step % 25 == 0:
            v, omega = random.uniform(0.04, 0.25), random.normal(0, 0.8)
            gap, spin = random.uniform(0.02, 0.12), random.choice([-1.5, 1.5])
        here, ahead = scene.clearance(
            np.array([[x, y], [x + 0.03 * np.cos(theta), y + 0.03 * np.sin(theta)]])
        )
        blocked = ahead < chassis.radius + gap and ahead < here
        left, right = chassis.wheel_speeds(*((0.0, spin) if blocked else (v, omega)))
        runner.send(Wheels(t=runner.now, left=left, right=right))
    return _labelled(samples, truths), np.array([(one.x, one.y, one.theta) for one in truths])


def simulated_stays(places, seconds, seed=0, robot=None, **simulator):
    """A labelled SensorLog of a robot that is carried from place to place before a long wall, and
    stands at each for so many seconds."""
    robot = robot or load_robot("khepera4")
    runner, random = _simulator(robot, 0, simulator), np.random.default_rng(seed)
    runner.run(1.0)
    samples, truths = runner.watch(Sample), runner.watch(Truth)
    for gap, theta in random.uniform([0.1, -np.pi], [0.7, np.pi], (places, 2)).tolist():
        start = -robot.radius - gap * robot.reach, 0.0, theta
        runner.order(Stage(arena=Arena(walls=((0.0, -5.0, 0.0, 5.0),), start=start)))
        runner.run(seconds)
    return _labelled(samples, truths)


def _simulator(robot, unit, settings):
    sections = {"simulator": {"camera": {"rate": 0}, **settings}}
    return SteppedRunner([Simulator(Rig(file=RigFile(seed=unit), robot=robot, sections=sections))])


def _labelled(samples, truths):
    distances = np.array([one.distances for one in truths])
    return replace(sensor_log(samples, "a simulated drive"), distances=distances)
