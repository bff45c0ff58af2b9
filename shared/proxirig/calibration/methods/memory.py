"""The default method: a network with a few seconds of memory, trained mostly on synthetic runs."""

from collections.abc import Iterator

import numpy as np

from proxirig.calibration.features.inputs import FeatureParameters, RayInputs
from proxirig.calibration.features.intervals import (
    Band,
    Fallback,
    Interval,
    with_bands,
    with_fallback,
    with_faults,
    with_near_infrared,
)
from proxirig.calibration.features.pipeline import Pipeline
from proxirig.calibration.features.surfaces import pieces_for
from proxirig.calibration.methods.bands import fit_bands
from proxirig.calibration.methods.costs import DOMAIN_GAP, ONE_KIND, Costs, costs_for
from proxirig.calibration.methods.curves import fit_curves
from proxirig.calibration.methods.fidelity import fit_fallback, has_domain_gap
from proxirig.calibration.methods.network import RayNetwork
from proxirig.calibration.methods.samples import Examples, TrainingRows, gather
from proxirig.calibration.methods.training_set import FittedMethod, TrainingSet
from proxirig.calibration.stepping import SteppedGraph
from proxirig.files.logs import SensorLog
from proxirig.graphs.building import Graph, serialise, serialise_stepped
from proxirig.graphs.state import Array
from proxirig.graphs.tracing import Trace

HIDDEN = (96, 64)
RUN_ROWS = 160
ROWS = 260_000  # synthetic ones, at full effort
STEPS = 4_000_000  # samples that the network is shown
HEAD_ON_EFFORT = 0.25  # one surface is soon learned
SYNTHETIC_ONLY = 0.6  # the share of training before the real rows join in
REAL_SHARE = 0.2  # of the samples from then on
CALIBRATION_ROWS = 2400  # real ones, held out where the synthetic runs are unrealistic
CALIBRATION_BLOCKS = 4
MAX_SCALE = 3.0  # of the high half
TOO_FAR = 0.045  # the share of truths within reach that may be beyond the high end


def fit_memory(training: TrainingSet) -> FittedMethod:
    robot, odometry, head_on = training.robot, training.odometry, training.head_on
    curves = fit_curves(robot, training.sensor_models, training.random)
    memory = FeatureParameters("track" if head_on else "surfaces", curves)
    hidden: tuple[int, ...] = HIDDEN
    pieces = 0 if head_on else pieces_for(robot)

    def traced_inputs() -> RayInputs:
        return Pipeline(Trace(), robot, odometry, training.thresholds).ray_inputs(memory, pieces)

    if training.chip:
        layers = traced_inputs().values.shape[1], *HIDDEN, 4 + traced_inputs().anchors
        hidden, pieces = training.chip.memory_for(robot, layers, pieces)
    inputs = traced_inputs()
    inputs.values.trace.result("features", inputs.values)
    extractor = SteppedGraph(serialise(inputs.values.trace), odometry)

    def features(log: SensorLog) -> Iterator[Array]:
        return (values for (values,) in extractor.run(log))

    effort = HEAD_ON_EFFORT if head_on else training.effort
    samples = gather(training, features, round(ROWS * effort), RUN_ROWS, at_rest=not head_on)
    network = RayNetwork(inputs.anchors, hidden, intervals=True, tracked=head_on)
    network.begin(samples, round(STEPS * effort), training)
    if training.like:
        network.start_from(training.like.model.content)
    # A rig that faces one surface has no arena to learn by heart.
    network.train(samples, 0.0 if head_on else SYNTHETIC_ONLY, real_share=0.0)
    unseen, (real_inputs, real_truth) = None, samples.real
    if not head_on and has_domain_gap(real_truth, network.predict(real_inputs), training.datasets):
        samples, unseen = _set_aside(samples, len(robot.rays))
    network.train(samples, 1.0, REAL_SHARE if len(samples.real[1]) else 0.0)
    costs = DOMAIN_GAP if unseen else ONE_KIND if head_on else costs_for(robot)
    _calibrate_intervals(network, [samples.to_check, unseen or samples.real], costs)
    fallback, bands = _fall_back(network, unseen, inputs.own, training) if unseen else (None, ())

    def whole_model(trace: Trace) -> None:
        pipeline, reach = Pipeline(trace, robot, odometry, training.thresholds), robot.reach
        unfamiliar, inputs = (
            pipeline.unfamiliar(training.ranges),
            pipeline.ray_inputs(memory, pieces),
        )
        ends = Interval(*(network.traced(inputs.values) * reach).transpose().reshape(-1).split(3))
        if fallback:
            own = inputs.values.take(inputs.own, -1).min(keepdims=False).apply("Exp")
            ends = with_bands(with_fallback(ends, own, fallback, reach), bands)
        if inputs.infrared is not None:
            ends = with_near_infrared(ends, inputs.infrared, reach)
        pipeline.finish(with_faults(ends, robot, pipeline.health.faulty, unfamiliar), unfamiliar)

    graph, test_inputs = Graph("features", [1, inputs.values.shape[1]]), samples.to_check[0][:2000]
    expected = network.predict(test_inputs)[:, None]
    graph.export(
        network.traced(graph.tensor).name, "ends", test_inputs[:, None], expected
    )  # a check
    content = serialise_stepped(whole_model)
    lags = {
        sensor.name: round(model.timing.mean_age(odometry.period), 3)
        for sensor, model in zip(robot.sensors, training.sensor_models, strict=True)
        if model and model.timing.lag
    }
    return FittedMethod(content, bands, FeatureParameters(memory.recall, curves, fallback), lags)


def _set_aside(samples: TrainingRows, rays: int) -> tuple[TrainingRows, Examples]:
    """Long blocks of the real rows, or all of a short drive, which would be learned by heart."""
    inputs, truth = samples.real
    share = CALIBRATION_ROWS * rays / len(truth)
    rows = np.arange(len(truth)) // rays
    aside = (rows * rays * CALIBRATION_BLOCKS / len(truth) % 1 < share) | (share > 0.5)
    # The stays were made from all of the real rows, and would give those away.
    kept = samples._replace(real=(inputs[~aside], truth[~aside]), stays=None)
    return kept, (inputs[aside], truth[aside])


def _calibrate_intervals(network: RayNetwork, checks: list[Examples], costs: Costs) -> None:
    """Split conformal calibration: widens the intervals until they hold on every check.

    The low half is scaled by a bounded factor, and a margin does the rest: scaling lengthens the
    doubtful intervals most, and a robot slows down for each of those.
    """
    errors, halves, held = [], [], 1 - costs.too_near
    for inputs, truth in checks:
        if (near := truth < 0).any():
            answer, low, high = np.log(network.predict(inputs[near])).T
            errors.append(answer - truth[near])
            halves.append(np.maximum([answer - low, high - answer], 1e-9))
    pairs = list(zip(errors, halves, strict=True))
    below = np.clip(max(np.quantile(e / h[0], held) for e, h in pairs), 0.5, costs.most_scale)
    above = np.clip(max(np.quantile(-e / h[1], 1 - TOO_FAR) for e, h in pairs), 0.5, MAX_SCALE)
    network.widen(below, above)
    network.lower(max(0, *(np.quantile(e - below * h[0], held) for e, h in pairs)))


def _fall_back(
    network: RayNetwork, unseen: Examples, own_columns: slice, training: TrainingSet
) -> tuple[Fallback, tuple[Band, ...]]:
    reach, shape = training.robot.reach, (-1, len(training.robot.rays))
    truth, own = (np.exp(x).reshape(shape) for x in (unseen[1], unseen[0][:, own_columns].min(1)))
    distance, low, _ = network.predict(unseen[0]).T.reshape(3, *shape)
    fallback, distance = fit_fallback(truth, distance, low, own)
    return fallback, fit_bands(reach * distance.astype(float), reach * truth.astype(float), reach)
