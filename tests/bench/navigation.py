"""The default avoidance: its contacts and its speed, and the same for what else one might use.

`python -m tests.bench.navigation barn dark` runs some of the parts. No seed here was tuned on.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from proxirig.bus.messages import Ranges, Task, Truth
from proxirig.bus.orders import Arm, Goto, Load
from proxirig.bus.service import Service, on
from proxirig.progress import silent
from proxirig.rig.config import RigFile
from proxirig.world.arena import Arena
from proxirig.world.robot import load_robot
from proxirig_services.avoidance.navigator import Navigator
from proxirig_services.trials.arenas import seeded_arena
from proxirig_services.trials.batch import drive_all, summarise
from proxirig_services.trials.calibration import calibrated
from proxirig_services.trials.courses import Course, gather
from proxirig_services.trials.experiment import COURSES, run_experiment
from proxirig_services.trials.run import TrialConfig, conditions, drive, time_limit
from proxirig_services.trials.stepped_rig import assemble
from tests.bench.robots.generator import draw
from tests.conftest import DATA

RIG_SPEED, DARK = RigFile().max_speed, conditions(0.4)
DYNAMIC_WINDOW = f"{Path(__file__).with_name('dynamic_window.py')}:DynamicWindow"
THIN = {
    "3 mm, bright": (0.003, {}),
    "3 mm, dark": (0.003, DARK),
    "no thickness, bright": (0.0, {}),
    "no thickness, dark": (0.0, DARK),
}
THIN_COURSES, EDGE_ON_WALLS, DARK_COURSES, COMPARED_ROOMS, RANDOM_ROBOTS = 250, 200, 300, 40, 8


class PerfectDistances(Service):
    """In place of inference."""

    @on(Load)
    def ignore(self, order, now):
        pass

    @on(Truth)
    def report(self, truth, now):
        yield Ranges(t=truth.t, distance=truth.distances, low=truth.distances, high=truth.distances)


def khepera(method="default", **options):
    robot = load_robot("khepera4")
    return TrialConfig(robot, calibrated(robot, 0, [method], silent)[0], **options)


def seeded(first, count, **options):
    return [Course(str(n), seeded_arena(n, **options)) for n in range(first, first + count)]


def barn_courses():
    return gather([DATA / "barn"], 0, 0.07) if DATA.is_dir() else []


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def results_header(title):
    header(title, "", "courses", "reached", "contact", "least gap, mm", "median s", "BARN score")


def run(config, courses):
    return summarise(courses, drive_all([(config, course) for course in courses]))


def report(name, courses, runs):
    one = summarise(courses, runs)
    gap = 1e3 * max(0, min(result.clearance for result in one.results))
    median = "" if one.median_seconds is None else f"{one.median_seconds:.1f}"
    score = "" if one.score is None else f"{one.score:.3f}"
    row(name, one.courses, one.reached, one.contacts, f"{gap:.0f}", median, score)


def measure(name, config, courses):
    if courses:
        report(name, courses, drive_all([(config, course) for course in courses]))


def thin():
    results_header("Thin walls, at a rig's default speed limit")
    for number, (name, (thickness, simulator)) in enumerate(THIN.items()):
        courses = seeded(20_000 + 1000 * number, THIN_COURSES, thickness=thickness)
        measure(name, khepera(max_speed=RIG_SPEED, simulator=simulator), courses)


def edge_on():
    """The worst case: a wall of no thickness whose end is in the way and points at the robot."""
    configs = khepera(max_speed=RIG_SPEED), khepera(max_speed=RIG_SPEED, simulator=DARK)
    random, jobs = np.random.default_rng(50_000), []
    for number in range(2 * EDGE_ON_WALLS):
        end = complex(random.uniform(0.22, 0.4), random.uniform(-0.1, 0.1))
        angle = np.arcsin(end.imag / 0.105) + random.uniform(-0.35, 0.35)
        far = end + 0.3 * np.exp(1j * angle)
        arena = Arena(
            walls=((end.real, end.imag, far.real, far.imag),),
            start=(0.0, 0.0, random.uniform(-1.5, 1.5)),  # so that it meets each in another phase
            goal=(0.9, 0.0),
            goal_radius=0.9 - end.real,  # it is done once it has passed the end
        )
        jobs.append((configs[number % 2], Course(str(number), arena)))
    contacts = [one.outcome == "contact" for one in drive_all(jobs)]
    bright, darker = sum(contacts[::2]), sum(contacts[1::2])
    print(f"\nTouched, of {EDGE_ON_WALLS} each: {bright} bright and {darker} dark.")


def caution():
    results_header("Dark walls of no thickness, at a rig's default speed limit")
    for level in (0, 0.5):
        config = khepera(max_speed=RIG_SPEED, simulator=DARK, tuning={"caution": level})
        measure(f"caution = {level}", config, seeded(23_000, 100, thickness=0.0))


def dark():
    results_header("15 mm boards, at 0.5 m/s")
    measure("dark", khepera(simulator=DARK), seeded(32_000, DARK_COURSES))
    movers = khepera(simulator=conditions(movers=True))
    measure("with a foot and a second robot", movers, seeded(31_000, COMPARED_ROOMS))


def barn():
    results_header("BARN, at 0.5 m/s")
    measure("default", khepera(), barn_courses())
    measure("Braitenberg", khepera(avoidance="braitenberg", control="paper"), barn_courses())


def compared():
    configs = {
        "default, on perfect distances": khepera("table", inference=f"{__file__}:PerfectDistances"),
        "default, on the table's": khepera("table"),
        "default, on the paper's network's": khepera("paper"),
        "dynamic window, on the table's": khepera("table", avoidance=DYNAMIC_WINDOW),
        "default, on the default model's": khepera(),
        "Braitenberg, on the default model's": khepera(avoidance="braitenberg", control="paper"),
    }
    rooms, worlds = seeded(40_000, COMPARED_ROOMS), barn_courses()[::10]
    results_header("Rooms with 15 mm boards, every other one dark, at 0.5 m/s")
    for name, config in configs.items():
        shades = config, replace(config, simulator=DARK)
        report(name, rooms, drive_all([(shades[n % 2], room) for n, room in enumerate(rooms)]))
    results_header("Every tenth BARN course, at 0.5 m/s")
    for name, config in configs.items():
        measure(name, config, worlds)


def robots():
    results_header("Random robots at a rig's default limit, on two courses of each thin kind")
    for seed in range(6000, 6000 + RANDOM_ROBOTS):
        robot, design = (drawn := draw(seed, seconds=10)).robot, drawn.design
        limits = {"max_speed": RIG_SPEED, "seconds": time_limit(robot, RIG_SPEED)}
        config = TrialConfig(robot, calibrated(robot, 0, ["default"], silent)[0], **limits)
        jobs = [
            (replace(config, simulator=simulator), course)
            for number, (thickness, simulator) in enumerate(THIN.values())
            for course in seeded(
                10 * seed + 2 * number, 2, radius=robot.radius, thickness=thickness
            )
        ]
        runs = drive_all(jobs)
        refused = sum("cannot see enough" in one.reason for one in runs)
        report(f"{design}{f'; {refused} refused' * bool(refused)}", [job[1] for job in jobs], runs)


def trips():
    """To the goal, back to the start, and to the goal again."""
    config, seconds, contacts = khepera(max_speed=RIG_SPEED), [], 0
    for course in seeded(60_000, 9):
        runner = assemble(config.rig(arena := course.arena), "inference", "control", "avoidance")
        runner.order(Load("model", config.model))
        tasks, truths = runner.watch(Task), runner.watch(Truth)
        runner.run(0.5)
        for trip, goal in enumerate((arena.goal, arena.start[:2], arena.goal)):
            began = runner.now
            runner.order(Arm(str(trip)))
            runner.order(Goto(str(trip), goal, 0.03))
            runner.run(100, until=lambda tasks=tasks: tasks[-1].state != "running")
            seconds.append(runner.now - began if tasks[-1].state == "done" else np.inf)
            runner.run(0.5)
        contacts += truths[-1].contacts
    medians = np.median(np.reshape(seconds, (-1, 3)), axis=0)
    print("\nThere, back and there again: median {:.1f}, {:.1f} and {:.1f} s;".format(*medians))
    print(f"{np.isinf(seconds).sum()} of {len(seconds)} trips failed, with {contacts} contacts.")


def paper():
    header("The first paper's experiment: MAPE in percent, and seconds", "", "course 1", "course 2")
    with tempfile.TemporaryDirectory() as out:
        summaries = run_experiment(Path(out), 0, silent)
    hasty = khepera(max_speed=RIG_SPEED, tuning={"caution": 0})
    for name, one in (summaries | {"the same, with caution = 0": run(hasty, COURSES)}).items():
        row(name, *(f"{r.mape:.1f}, {r.seconds:.1f} ({r.outcome})" for r in one.results))


def steps():
    """The CPU time of the default avoidance, for each reading."""
    times, step = [], Navigator._step

    def timed(*arguments):
        began = time.thread_time()
        velocity = step(*arguments)
        times.append(1e3 * (time.thread_time() - began))
        return velocity

    with patch.object(Navigator, "_step", timed):
        runs = [drive(khepera(max_speed=RIG_SPEED), one.arena) for one in seeded(0, 3)]
    median, worst = np.percentile(times, [50, 99])
    factor = sum(one.seconds for one in runs) / sum(one.cpu_seconds for one in runs)
    print(f"\nA step: median {median:.2f} ms, 99th percentile {worst:.2f}.")
    print(f"A trial runs at {factor:.0f} times real time.")


PARTS = {
    part.__name__: part
    for part in (thin, edge_on, caution, dark, barn, compared, robots, trips, paper, steps)
}


def main(names=()):
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
