"""Every method on runs that it has not seen. ENMT482 is real; the other robots are simulated."""

import numpy as np

from proxirig.calibration.dataset import from_labelled_log
from proxirig.calibration.training import train
from proxirig.files.logs import read_sensor_log
from proxirig.world.robot import load_robot
from tests.calibration.methods import reference
from tests.conftest import DATA

COMPARED = ("table", "paper", "snapshot", "memory")


def main():
    khepera, epuck = load_robot("khepera4"), load_robot(DATA / "epuck_logs" / "robot.toml")
    logs, clutter = DATA / "khepera_logs", reference.khepera_clutter(DATA)
    square = reference.square_drive(logs, khepera)
    enmt, sweep, run = reference.enmt482(DATA)
    first, second = reference.halves(run)

    print("| run | table | paper | snapshot | memory | its intervals hold | width, in errors |")
    print("|---|---|---|---|---|---|---|")
    models = fitted([square])
    compare("Khepera, clutter", models, clutter)
    compare("Khepera, square", models, [read_sensor_log(logs / "test_square.csv", khepera)])
    for name, spoil in (
        ("half rate", reference.half_rate),
        ("polled twice as fast", reference.twice_polled),
        ("the half second after a gap", reference.with_gaps),
    ):
        compare(f"Khepera, clutter, {name}", models, [spoil(log) for log in clutter])
    short = reference.square_drive(logs, khepera, seconds=120)
    compare("Khepera, clutter, from 2 minutes", fitted([short]), clutter)
    posts = read_sensor_log(DATA / "epuck_logs" / "test_posts.csv", epuck)
    compare("e-puck, posts", fitted([reference.square_drive(DATA / "epuck_logs", epuck)]), [posts])
    compare("ENMT482, `training1`", fitted([from_labelled_log(enmt, sweep)]), [run], in_mm)
    both = fitted([from_labelled_log(enmt, log) for log in (sweep, first)])
    compare("ENMT482, second half, trained on the rest", both, [second], in_mm)
    harsh = reference.harsh_clutter(100, seeds=(2, 3, 4))
    compare("simulator, harsh surfaces and light", fitted([reference.harsh_square(180)]), harsh)
    print(f"\nLags found with the first half of `training1`, in s: {both['memory'].info.lags}")
    failures(models["memory"], clutter[0])


def fitted(datasets):
    return {method: train(datasets, method).model for method in COMPARED}


def in_percent(scores):
    return f"{scores.mape:.1f} ({scores.missed:.1f}, {scores.phantom:.1f})"


def in_mm(scores):
    return f"{1000 * scores.mae:.1f} mm"


def compare(name, models, logs, show=in_percent):
    results = [reference.assess(models[method], logs) for method in COMPARED]
    cells = " | ".join(show(result.scores) for result in results)
    print(f"| {name} | {cells} | {results[-1].held:.1f}% | {results[-1].width:.1f} |", flush=True)


def failures(model, log):
    print("\n| failure, worst sensor | rows that name it | its ray's interval | others' error |")
    print("|---|---|---|---|")
    sensors = model.info.robot.sensors
    for kind in ("infrared", "sonar"):
        numbers = [number for number, sensor in enumerate(sensors) if sensor.kind == kind]
        for how in ("dead", "stuck", "NaN"):
            named, wider, worse = np.transpose(
                [reference.harm_of_failure(model, log, number, how) for number in numbers]
            )
            print(
                f"| {kind}, {how} | {named.min():.0%} | × {wider.min():.2f} | × {worse.max():.2f} |"
            )
