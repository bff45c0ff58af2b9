"""A user's whole job on the Playground, through the commands: calibrate, measure, go to goals."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from proxirig.calibration.model import Model
from proxirig.files.logs import SensorLog
from proxirig.world.arena import Arena, box
from proxirig.world.rays import Scene
from tests.support.playground import FRONT, ROBOT, address, connected, playground
from tests.support.rigs import COMMAND, proxirig, running

PEN = 0.56, 0.52
START = 0.14, 0.01, 0.1  # `doctor --move` needs a wall close by
GAPS = 0.03, 0.05, 0.07, 0.09, 0.11, 0.13  # metres from the front sensor
POST = 0.04  # its radius
STALLED = re.compile("silent|no (readings|commands) arrive")


def order(*words):
    """An overloaded machine stops the robot, by design. A user then gives the order again."""
    for _ in range(5):
        done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True)
        if not (done.returncode and STALLED.search(done.stderr)):
            break
    return done


def calibrate(folder):
    """`init`, `doctor` and `calibrate`. Returns the doctor's findings and the model's path."""
    with playground(Arena(walls=box(*PEN)), START):
        pen = "x".join(map(str, PEN))
        proxirig("init", folder, "--robot", "thymio", "--port", address(), "--pen", pen)
        findings = proxirig("doctor", folder, "--move").stdout
        with running(Path(folder)):
            done = order("calibrate", folder)
            assert not done.returncode, done.stdout + done.stderr
    (model,) = Path(folder).glob("calibrations/*/*/model.onnx")
    return {
        "doctor": findings,
        "model": str(model),
        "summary": json.loads(model.with_name("summary.json").read_text()),
    }


def placed_errors(model):
    """The errors of the rays that meet something, for robots put down before walls and posts."""
    rows = 0.6 * (np.arange(len(GAPS)) - (len(GAPS) - 1) / 2)
    pairs = list(zip(GAPS, rows.tolist(), strict=True))
    room = Arena(walls=box(2.0, 4.0), cylinders=tuple((0.0, y, POST) for _, y in pairs))
    starts = [
        *((1.0 - FRONT - gap, y, 0.0) for gap, y in pairs),
        *((-1.0 + FRONT + gap, y, np.pi + 0.4) for gap, y in pairs),
        *((-POST - FRONT - gap, y, 0.0) for gap, y in pairs),
        *((POST + FRONT + gap, y, np.pi + 0.3) for gap, y in pairs),
    ]
    with playground(room, *starts), ThreadPoolExecutor(len(starts)) as pool:
        logs = list(pool.map(_standing_log, range(len(starts))))
    estimator, true = (
        Model(Path(model).read_bytes()),
        Scene(room).true_distances(ROBOT, np.array(starts)),
    )
    errors = np.abs([estimator.run(log).distance[-1] for log in logs] - true)
    groups = {"walls": slice(2 * len(GAPS)), "posts": slice(2 * len(GAPS), None)}
    return {name: errors[at][true[at] < ROBOT.reach].tolist() for name, at in groups.items()}


def _standing_log(number):
    with connected(address(number), node=1 + number) as driver:
        samples = [driver.read() for _ in range(20)]
    t, values, wheels = (
        np.array([getattr(one, key) for one in samples]) for key in ("t", "values", "wheels")
    )
    return SensorLog(t, values, wheels=wheels)
