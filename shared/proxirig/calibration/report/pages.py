"""Fills the report's templates."""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup, escape

from proxirig.calibration.dataset import Dataset
from proxirig.calibration.labels.remarks import remarks_on
from proxirig.calibration.model import Estimate
from proxirig.calibration.report import figures, sensors
from proxirig.calibration.scores import score
from proxirig.calibration.summary import Summary
from proxirig.calibration.training import Training

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["tenths"] = lambda value, unit=1: "–" if value is None else f"{value * unit:.1f}"
_TEMPLATES.filters["file_name"] = lambda source: Path(source).name
_TEMPLATES.filters["with_code"] = lambda text: Markup(
    re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def drive_report(
    summary: Summary, datasets: Sequence[Dataset], trainings: dict[str, Training]
) -> str:
    robot, chosen = datasets[0].robot, trainings[summary.method]
    scored = chosen.held_out
    rows = np.concatenate(scored)
    truth = np.concatenate([dataset.labels for dataset in datasets])[rows]
    estimates = {
        name: Estimate(*(np.concatenate(part)[rows] for part in zip(*each.estimates, strict=True)))
        for name, each in trainings.items()
    }
    distances = {name: estimate.distance for name, estimate in estimates.items()}
    by_ray = [
        (ray, {name: score(truth[:, n], d[:, n], robot.reach) for name, d in distances.items()})
        for n, ray in enumerate(robot.rays)
    ]
    own, near = estimates[summary.method], truth < robot.reach
    inside = (own.low <= truth) & (truth <= own.high)
    shown = max(range(len(datasets)), key=lambda n: int(scored[n].sum()))
    responses = sensors.responses(datasets)
    return render(
        "drive.html",
        summary=summary,
        robot=robot,
        datasets=datasets,
        held_out_rows=len(truth),
        by_ray=by_ray,
        interval_holds=inside[near].mean() if near.any() else None,
        interval_width=(own.high - own.low)[near].mean() if near.any() else None,
        responses=responses,
        response_figure=sensors.response_figure(responses),
        error_figure=figures.error_figure(truth, distances, summary.method, robot.reach),
        coverage_figure=sensors.coverage_figure(robot, *sensors.count_coverage(datasets)),
        clocks=[
            (dataset, figures.clock_figure(dataset.findings, dataset.log.t))
            for dataset in datasets
            if dataset.findings
        ],
        has_path=datasets[shown].poses is not None,
        drive_figure=figures.drive_figure(datasets[shown], chosen.estimates[shown], scored[shown]),
    )


def with_validation(
    report: str, summary: Summary, name: str, dataset: Dataset, estimates: dict[str, Estimate]
) -> str:
    """The report with its verdict renewed, and a section on this drive."""
    rows, reach = dataset.trusted, dataset.robot.reach
    distances = {method: estimate.distance[rows] for method, estimate in estimates.items()}
    section = render(
        "validation.html",
        name=name,
        remarks=remarks_on(dataset),
        error_figure=figures.error_figure(dataset.labels[rows], distances, summary.method, reach),
        drive_figure=figures.drive_figure(dataset, estimates[summary.method], rows),
    )
    part = f"validation {list(summary.validations).index(name)}"
    if f"<!--{part}-->" not in report:
        report = report.replace("</main>", f"<!--{part}--><!--/{part}-->\n</main>")
    report = _replace_part(report, part, section)
    return _replace_part(report, "verdict", render("verdict.html", summary=summary))


def _replace_part(report: str, part: str, content: str) -> str:
    pattern = f"(?<=<!--{part}-->).*?(?=<!--/{part}-->)"
    return re.sub(pattern, lambda _: content, report, count=1, flags=re.DOTALL)
