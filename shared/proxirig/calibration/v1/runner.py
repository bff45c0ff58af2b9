"""Features, then the graph, then the intervals and the safety rules."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import onnxruntime

from proxirig.calibration.features.health import HealthThresholds
from proxirig.calibration.features.inputs import FeatureParameters
from proxirig.calibration.features.intervals import Band
from proxirig.calibration.layout import aligned
from proxirig.calibration.motion import Odometry
from proxirig.calibration.stepping import Stepper, in_metres, one_row
from proxirig.calibration.v1.health import HealthMonitor
from proxirig.calibration.v1.inputs import FeatureExtractor
from proxirig.calibration.v1.state import ROWS_AT_ONCE
from proxirig.files.logs import SensorLog
from proxirig.graphs.state import Array, State, keep_freed_memory
from proxirig.world.robot import Robot

VERY_NEAR, OBLIQUE = np.log(0.25), 1.5


class Version1Runner:
    """It offers what `SteppedDistanceGraph` does."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        robot: Robot,
        odometry: Odometry,
        thresholds: tuple[HealthThresholds, ...],
        bands: tuple[Band, ...],
        memory: FeatureParameters | None,
    ) -> None:
        self._session, self._input = session, session.get_inputs()[0].name
        self._odometry, self._reach = odometry, robot.reach
        self._health = HealthMonitor(robot, thresholds)
        self._features = memory and FeatureExtractor(robot, memory)
        self._bands = [np.array(msgspec.structs.astuple(band)) for band in bands]
        own = aligned(robot)
        optical = own & np.array([sensor.kind != "sonar" for sensor in robot.sensors])
        self._own = own.T * 1.0
        self._primary = np.where(optical.any(axis=1, keepdims=True), optical, own).T * 1.0

    def start(self) -> State:
        remembered = self._features.start() if self._features else {}
        return self._odometry.start() | self._health.start() | remembered

    def run(self, log: SensorLog) -> Iterator[list[Array]]:
        keep_freed_memory()
        state, names = self.start(), ("t", "readings", "ambient", "wheels", "velocity")
        columns = {name: x for name in names if (x := getattr(log, name)) is not None}
        for start in range(0, len(log.t), ROWS_AT_ONCE):
            part = {name: x[start : start + ROWS_AT_ONCE] for name, x in columns.items()}
            yield self._advance(state, replace(log, **part))

    def stepper(self) -> Stepper:
        return lambda state, *row: self._advance(state, one_row(*row))

    def _advance(self, state: State, log: SensorLog) -> list[Array]:
        motion = self._odometry.advance(state, log)
        condition = self._health.check(state, log.readings, motion)
        if self._features:
            inputs = self._features.advance(state, log, motion, condition)
            answers = self._answers(inputs.reshape(-1, inputs.shape[2]))
            distance, low, high = answers.reshape(len(motion), -1, 3).transpose(2, 0, 1)
            for column in self._features.own_infrared:
                if (own := inputs[..., column]).min() < VERY_NEAR:
                    near = np.where(own < VERY_NEAR, self._reach * np.exp(own), np.inf)
                    distance, low = np.minimum(distance, OBLIQUE * near), np.minimum(low, near)
        else:
            readings = np.where(condition.faulty, self._health.usual, log.readings)
            distance = self._answers(readings.astype(np.float32))
            low, high = np.empty_like(distance), np.empty_like(distance)
            for ray, (knots, lows, highs) in enumerate(self._bands):
                low[:, ray] = np.interp(distance[:, ray], knots, lows)
                high[:, ray] = np.interp(distance[:, ray], knots, highs)
            low, high = np.minimum(low, distance), np.maximum(high, distance)
        if condition.any_faulty:
            weakened = condition.faulty @ self._own > 0
            blind = ~condition.faulty @ self._primary == 0
            low = np.where(weakened, np.maximum(2 * low - distance, 0.7 * low), low)
            high = np.where(weakened, np.minimum(2 * high - distance, self._reach), high)
            low, high = np.where(blind, 0.0, low), np.where(blind, self._reach, high)
        return [distance, low, high, condition.faulty]

    def _answers(self, inputs: Array) -> Array:
        (outputs,) = self._session.run(None, {self._input: inputs})
        return in_metres(outputs, self._reach)
