"""Rigs with no tracker: contacts in 100 calibrations, and goals reached by the localiser.

`python -m tests.bench.pen_rig wander`, `goals` or `carrying` runs one part.
"""

import logging
import math
import sys
import tempfile
from collections import defaultdict

import numpy as np
import structlog

from proxirig.bus.messages import Labelled, Pose, Training
from proxirig_services.localiser.echoes import EchoHistory
from tests.support.pen_rigs import ROBOTS, PenRig

FIRST_SEED = 2000  # the wander was developed on seeds below this
CALIBRATIONS, SEEDS_PER_ROBOT, LONGEST = 100, 6, 600
LABEL_EVERY = 4
DRIVEN, GOALS, CARRIES = ("khepera4", "epuck", "sharps", "sonars"), 10, 5
CARRIED, PLACES = (*DRIVEN, "srf02-trio", "tof-ring"), 30


def wander():
    names = [*ROBOTS] * SEEDS_PER_ROBOT
    names += ["random"] * (CALIBRATIONS - len(names))
    rows = defaultdict(list)
    for seed, name in enumerate(names, FIRST_SEED):
        with tempfile.TemporaryDirectory() as folder:
            tried = seed % LABEL_EVERY == 0
            rig = PenRig(name, seed, *["labeler"] * tried, folder=folder)
            labelled, task = rig.runner.watch(Labelled), rig.wander(LONGEST)
        finished = task.state == "done"
        problem = labelled[-1].error if labelled else "" if finished else task.reason
        if problem or rig.truth[-1].contacts:
            print(f"seed {seed}, {rig.description}: {rig.truth[-1].contacts} contacts. {problem}")
        row = (
            rig.truth[-1].contacts,
            finished,
            tried,
            tried and not problem,
            task.t,
            rig.least_gap(60),
        )
        for key in (name, "all"):
            rows[key].append(row)
    print(
        "| robot | drives | contacts | finished | labelled | median drive | least gap after 60 s |"
    )
    print("|---" * 7 + "|")
    for name in (*ROBOTS, "random", "all"):
        contacts, finished, tried, accepted, seconds, gaps = np.array(rows[name]).T
        print(
            f"| {name} | {len(gaps)} | {contacts.sum():.0f} | {finished.sum():.0f} | "
            f"{accepted.sum():.0f} of {tried.sum():.0f} | "
            f"{np.median(seconds):.0f} s | {1000 * gaps.min():.0f} mm |"
        )


def goals():
    columns = "reached | worst miss | pose error | contacts | carrying noticed | found | search"
    print(f"| robot | {columns} |")
    print("|---" * 8 + "|")
    for seed, name in enumerate(DRIVEN, FIRST_SEED + CALIBRATIONS):
        with tempfile.TemporaryDirectory() as folder:
            rig = PenRig(name, seed, "labeler", "trainer", "inference", "localiser", folder=folder)
            trained, poses = rig.runner.watch(Training), rig.runner.watch(Pose)
            rig.wander(LONGEST, method="default")
        assert trained[-1].accepted, trained[-1].error
        rng, misses = np.random.default_rng(seed), []
        rig.runner.run(2)
        rig.add_post(rng)
        for _ in range(GOALS):
            goal = rig.free_place(rng)
            if rig.go_to(*goal).state == "done":
                misses.append(math.dist(rig.true_pose()[:2], goal))
            rig.runner.run(1.5)
        errors = 1000 * rig.pose_errors(poses)
        noticed, searches = 0, []
        for _ in range(CARRIES):
            rig.carry_to((*rig.free_place(rng), rng.uniform(-0.5, 0.5)))
            noticed, began = noticed + (not rig.located()), rig.runner.now
            done = rig.locate().state == "done"
            if done and rig.pose_errors(poses[-1:]).max() < rig.robot.radius:
                searches.append(rig.runner.now - began)
            rig.runner.run(2)
        print(
            f"| {name} | {len(misses)} of {GOALS} | {1000 * max(misses):.0f} mm | "
            f"{np.median(errors):.0f}, {errors.max():.0f} mm | {rig.truth[-1].contacts} | "
            f"{noticed} of {CARRIES} | {len(searches)} of {CARRIES} | "
            f"{np.median(searches):.0f} s |",
            flush=True,
        )


def carrying():
    """By the raw readings alone, so it needs no model."""
    print("| robot | carries noticed | false alarms |\n|---|---|---|")
    for seed, name in enumerate(CARRIED, FIRST_SEED):
        rig, rng, noticed, alarms = PenRig(name, seed), np.random.default_rng(seed), 0, 0
        for idle in ("supervisor", "control", "avoidance"):
            rig.runner.remove(rig.services[idle])
        for _ in range(PLACES):
            history, verdicts = EchoHistory(), []
            for seconds in (rng.uniform(1.5, 6), 2.0):
                pose = *rig.free_place(rng), rng.uniform(-math.pi, math.pi)
                rig.body.put(rig.body.scene, pose, rig.runner.now)
                rig.runner.run(0.0 if verdicts else 0.3)  # until each sonar has pinged here
                first, changed = len(rig.readings), False
                rig.runner.run(seconds)
                for readings in rig.readings[first:]:
                    history.add(rig.robot, readings)
                    changed |= history.changed
                verdicts.append(changed)
            alarms, noticed = alarms + verdicts[0], noticed + verdicts[1]
        print(f"| {name} | {noticed} of {PLACES} | {alarms} |", flush=True)


def main(parts=("wander", "goals", "carrying")):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    for part in parts:
        {"wander": wander, "goals": goals, "carrying": carrying}[part]()
        print()


if __name__ == "__main__":
    main(sys.argv[1:])
