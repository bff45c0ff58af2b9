"""A model: one ONNX file that carries all that is needed to turn readings into distances."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from proxirig.arrays import Floats, Mask
from proxirig.calibration.features.health import HealthThresholds
from proxirig.calibration.features.inputs import FeatureParameters
from proxirig.calibration.features.intervals import Band
from proxirig.calibration.features.reading_range import ReadingRange
from proxirig.calibration.features.ruler import ReadingBand
from proxirig.calibration.motion import MotionCorrection, Odometry
from proxirig.calibration.scores import Scores
from proxirig.calibration.stepping import SteppedDistanceGraph, one_row
from proxirig.calibration.v1.runner import Version1Runner
from proxirig.errors import InputError
from proxirig.files.logs import SensorLog
from proxirig.graphs.model_file import ModelFile
from proxirig.graphs.state import State, pack, unpack
from proxirig.world.robot import Robot

FORMAT_VERSION = 1
FEATURES_VERSION = 3
HELD_OUT = "held_out"  # the name of the scores that training leaves in a model


class Estimate(NamedTuple):
    """In metres, per ray: [rows, rays] for a log, [rays] for one reading."""

    distance: Floats
    low: Floats
    high: Floats
    faulty: Mask  # per sensor: dead, stuck, not a number, or outside the trained range


class Features(msgspec.Struct, frozen=True, kw_only=True):
    """The fitted parameters of all but the network."""

    version: int = FEATURES_VERSION
    odometry: Odometry
    motion_correction: MotionCorrection | None = None  # applied to a log before the graph
    habits: tuple[HealthThresholds, ...]  # per sensor
    ranges: tuple[ReadingRange, ...] = ()  # per sensor; version 1 has none
    bands: tuple[Band, ...] = ()  # per ray; an interval from the network is widened to them
    reading_bands: tuple[ReadingBand, ...] = ()  # per sensor, in a model from a ruler table
    memory: FeatureParameters | None = None
    # Without memory, the file's own graph gives distances alone. This ONNX file holds that graph
    # with the health checks and the intervals round it, and takes what a default model takes.
    monitored: bytes | None = None


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    kind: Literal["distances"] = "distances"
    method: str
    robot: Robot
    inputs: tuple[str, ...]
    input_unit: str = "raw"
    outputs: tuple[str, ...]
    output_unit: str = "m"
    features: Features
    lags: dict[str, float] = {}
    scores: dict[str, Scores] = {}


class Model(ModelFile[ModelInfo]):
    kind, newest_version, schema = "distances", FORMAT_VERSION, ModelInfo

    def _is_newer(self, fields: dict[str, Any]) -> bool:
        return super()._is_newer(fields) or fields["features"]["version"] > FEATURES_VERSION

    def _set_up(self) -> None:
        robot, features = self.info.robot, self.info.features
        self._runner: SteppedDistanceGraph | Version1Runner
        if features.version == 1:
            parameters = features.odometry, features.habits, features.bands, features.memory
            self._runner = Version1Runner(self._session, robot, *parameters)
        elif features.version == FEATURES_VERSION:
            graph = features.monitored or self.content
            self._runner = SteppedDistanceGraph(graph, features.odometry, robot.reach)
        else:
            raise InputError("The model is from a development version of proxirig. Train again.")
        self.stream().step(0.0, [thresholds.usual for thresholds in features.habits])

    def with_scores(self, name: str, scores: Scores) -> "Model":
        info = msgspec.structs.replace(self.info, scores=self.info.scores | {name: scores})
        return Model.describing(self.content, info)

    def with_motion_correction(self, correction: MotionCorrection) -> "Model":
        """For a model that learned from corrected logs: it then takes them as they are written."""
        features = msgspec.structs.replace(self.info.features, motion_correction=correction)
        return Model.describing(self.content, msgspec.structs.replace(self.info, features=features))

    def run(self, log: SensorLog) -> Estimate:
        """An estimate for every row, from that row and earlier ones only."""
        if not len(log.t):
            empty = np.empty((0, len(self.info.outputs)))
            return Estimate(empty, empty, empty, np.empty((0, len(self.info.inputs)), dtype=bool))
        self._check_sensors(log.readings.shape[-1], log.source)
        correction = self.info.features.motion_correction
        parts = self._runner.run(correction.apply(log) if correction else log)
        return Estimate(*map(np.concatenate, zip(*parts, strict=True)))

    def stream(self, state: bytes | None = None) -> "Stream":
        """Takes readings one at a time, from the start or from where `Stream.state` was saved."""
        blank = self._runner.start()
        return Stream(self, blank if state is None else unpack(state, self.digest, blank))

    def _check_sensors(self, sensors: int, source: str) -> None:
        if sensors != len(self.info.inputs):
            raise InputError(
                f"The model is for {self.info.robot.name}, with {len(self.info.inputs)} sensors, "
                f"but {source} has {sensors}. Calibrate this robot."
            )


class Stream:
    """One robot's readings as they arrive. It runs the same graph as `Model.run`."""

    def __init__(self, model: Model, state: State) -> None:
        self._model, self._state = model, state
        self._step = model._runner.stepper()

    def step(
        self,
        t: float,
        readings: Sequence[float],
        ambient: Sequence[float] | None = None,
        wheels: Sequence[float] | None = None,
        velocity: Sequence[float] | None = None,
    ) -> Estimate:
        model = self._model
        model._check_sensors(len(readings), "the reading")
        if correction := model.info.features.motion_correction:
            log = correction.apply(one_row(t, readings, ambient, wheels, velocity))
            wheels, velocity = (
                x if x is None else x[0].tolist() for x in (log.wheels, log.velocity)
            )
        outputs = self._step(self._state, t, readings, ambient, wheels, velocity)
        return Estimate(*[output[0] for output in outputs])

    def state(self) -> bytes:
        return pack(self._state, self._model.digest)
