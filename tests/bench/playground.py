"""The Thymio against Aseba Playground, in real time: lost links, calibration, and goals."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from proxirig.world.arena import Arena, box
from proxirig_services.gateway.drivers import thymio
from proxirig_services.gateway.drivers.aseba import AsebaClient
from proxirig_services.gateway.drivers.wire import Wire, WireSettings
from proxirig_services.setup.pens import arena_text
from tests.support.playground import ROBOT, address, connected, isolated, jobs, links, playground
from tests.support.rigs import running

ROOM = Arena(
    walls=box(1.2, 0.9), cylinders=((-0.15, 0.1, 0.04), (0.2, -0.14, 0.05), (0.32, 0.33, 0.03))
)
TRIPS = (
    ((-0.42, 0.15, 0.0), (0.42, 0.0)),
    ((0.42, -0.28, 0.2), (-0.4, 0.22)),
    ((-0.4, -0.28, 0.0), (0.1, 0.25)),
)
FLOOR_SENSORS, ARRIVED = 0.073, 0.05  # metres from the axle's centre, and from the goal
GREY_BELOW = 850  # white floor reads about 930
COUNT_COLLISIONS = """
on_tap:     load _userdata+20
            push.s 1
            add
            store _userdata+20
            stop
"""


class CollisionCounter(thymio.Thymio):
    """The Playground raises `tap` at each collision. This driver's program also counts those."""

    def _program(self):
        table = "dc _ev.tap, on_tap\nend_of_table:"
        return super()._program().replace("end_of_table:", table) + COUNT_COLLISIONS


def collisions():
    wire = Wire(WireSettings(port=address()), thymio.TCP_PORT)
    wire.open()
    (client := AsebaClient(wire)).describe(1)
    client.node.var_offset["count"] = client.node.var_total_size + 20
    count = client.get("count")
    wire.close()
    time.sleep(1.0)  # the Playground must see one connection end before the next begins
    return count


def paint_goal(goal, path):
    """A grey disc, which the floor sensors stay on for a whole turn only near its centre."""
    x1, y1, x2, y2 = ROOM.bounds()
    x, y = np.meshgrid(np.arange(x1, x2, 0.002), np.arange(y2, y1, -0.002))
    disc = np.hypot(x - goal[0], y - goal[1]) < FLOOR_SENSORS + ARRIVED
    Image.fromarray(np.where(disc, 128, 255).astype(np.uint8)).convert("RGB").save(path)


def stands_on_the_disc():
    with connected(drop_below=GREY_BELOW) as driver:
        while (sample := driver.read()).drop and sample.wheels[1] < np.pi * ROBOT.axle:
            driver.drive(-0.08, 0.08)
        return sample.drop


def trip(calibrated, start, goal):
    """From a cold start, so the robot must first find where it is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(calibrated, Path(scratch, "rig")))
        (folder / "arena.toml").write_text(arena_text(ROOM, "Posts."))
        counting = 'driver = "tests.bench.playground:CollisionCounter"'
        rig_file = folder / "rig.toml"
        rig_file.write_text(rig_file.read_text().replace('driver = "thymio"', counting))
        paint_goal(goal, floor := folder / "floor.png")
        with playground(ROOM, start, floor=floor):
            assert not stands_on_the_disc()
            with running(folder):
                began = time.monotonic()
                done = jobs.order("goto", *goal, folder)
                seconds = time.monotonic() - began
            time.sleep(1.0)
            said = (done.stdout or done.stderr).strip().splitlines()[-1]
            return said, seconds, collisions(), stands_on_the_disc()


def main():
    print("| at 0.16 m/s | runs on, cm |\n|---|--:|")
    for loss, metres in isolated(links.run_on).items():
        print(f"| {loss} | {100 * metres:.1f} |")
    with tempfile.TemporaryDirectory() as folder:
        model = isolated(jobs.calibrate, folder, timeout=900)["model"]
        print("\n| model | before | rays | median mm | 90th percentile |\n|---|---|--:|--:|--:|")
        table = str(Path(model).parent / "baselines" / "table.onnx")
        for method, path in (("default", model), ("table", table)):
            placed = isolated(jobs.placed_errors, path)
            for name, errors in (placed | {"both": placed["walls"] + placed["posts"]}).items():
                median, high = 1000 * np.percentile(errors, (50, 90))
                print(f"| {method} | {name} | {len(errors)} | {median:.1f} | {high:.1f} |")
        print("\n| `goto` | s | collisions | truly within 5 cm |\n|---|--:|--:|---|")
        for start, goal in TRIPS:
            said, seconds, count, there = isolated(trip, folder, start, goal, timeout=900)
            print(f"| {said} | {seconds:.0f} | {count} | {'yes' if there else 'no'} |", flush=True)
