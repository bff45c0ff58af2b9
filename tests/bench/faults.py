"""200 seeded faults against driving rigs of real processes. Simulated robots, real time."""

import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench.rig_model import default_model
from tests.live.faults import FAULTS, VITAL, campaign

RIGS = 2  # side by side, since most of a trial is waiting
STOPPING = (*VITAL, "simulator")
LABELS = {
    "simulator": "simulator, so that readings go stale",
    "tracker": "tracker, whose short gaps are ridden out on odometry",
}


def main(count=200, seed=1):
    faults = [FAULTS[i % len(FAULTS)] for i in range(count)]
    random.Random(seed).shuffle(faults)
    with ProcessPoolExecutor(RIGS) as pool:
        shares = [faults[n::RIGS] for n in range(RIGS)]
        parts = pool.map(partial(strike, default_model()), shares, range(seed, seed + RIGS))
        outcomes = [outcome for part in parts for outcome in part]
    report(outcomes)
    if wrong := [one for one in outcomes if not as_it_should(one)]:
        sys.exit("\n".join(["These went wrong:", *map(str, wrong)]))


def strike(model, faults, seed):
    with tempfile.TemporaryDirectory() as scratch:
        return list(campaign(Path(scratch), model, faults, seed))


def as_it_should(outcome):
    """No contact, no robot that drove on, and none that was stopped for nothing."""
    if outcome.victim in STOPPING:
        return not outcome.contacts and not outcome.resumed
    return not outcome.contacts and outcome.reason in ("", "it reached its goal")


def report(outcomes):
    print("| fault | times | kill: median, worst ms | freeze: median, worst ms |")
    print("|---|---|---|---|")
    for victim in STOPPING:
        kinds = [
            [one for one in outcomes if (one.how, one.victim) == (how, victim)]
            for how in ("kill", "freeze")
        ]
        times = " + ".join(str(len(kind)) for kind in kinds if kind)
        print(f"| {LABELS.get(victim, victim)} | {times} | {' | '.join(map(stops, kinds))} |")
    for label, how in (
        ("labeler, trainer, recorder", "kill"),
        ("bursts of 30 garbage messages", "garbage"),
    ):
        these = [one for one in outcomes if one.how == how and one.victim not in STOPPING]
        verdict = "it drives on" if all(map(as_it_should, these)) else "WRONG"
        print(f"| {label} | {len(these)} | {verdict} | |")


def stops(outcomes):
    if not all(map(as_it_should, outcomes)):
        return "WRONG"
    times = [1000 * one.stopped_after for one in outcomes]
    return f"{median(times):.0f}, {max(times):.0f}" if times else ""
