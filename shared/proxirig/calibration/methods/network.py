"""The network that every ray shares: how it answers, how it learns, and its graph.

Its first output is a log distance. The next ones choose between that and the *anchors*, which are
log distances among its inputs: a sonar is far more precise than a small network's arithmetic, so
the network need only decide when to believe it. The last two, if any, are the logarithms of the
interval's two halves.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from proxirig.calibration.features.state import Array
from proxirig.calibration.methods.bands import TAIL
from proxirig.calibration.methods.graph import Graph
from proxirig.calibration.methods.lesson import Lesson
from proxirig.calibration.methods.perceptron import add_perceptron, perceptron
from proxirig.calibration.scores import NEAR, OVERLOOKED_BY

BATCH = 512
ROUND = 60 * BATCH  # samples between changes of the learning rate
LEARNING_RATE = 6e-3
RELATIVE = 0.4  # 1 minimises MAPE itself, which imagines obstacles; 0 gives the median
FREE_PULL = 2.7  # an imagined obstacle costs this many times an error of the same size
MISSED_PULL = 1.0  # and overlooking a near one costs this much more
MODESTY = 0.7  # the cost of departing from a track, against that of an error of the same size
INTERVAL_WEIGHT = 0.7
FREE_WEIGHT = 0.2  # of a free ray in an interval: in full, they would push obstacles into its tail
WIDEST = 2.0  # log of a half interval, itself in log distance


class RayNetwork:
    def __init__(
        self, anchors: int, hidden: tuple[int, ...], *, intervals: bool, tracked: bool = False
    ) -> None:
        self._modesty = MODESTY * tracked
        self._anchors, self._hidden, self._intervals = anchors, hidden, intervals
        self._outputs = 2 + anchors + 2 * intervals

    def fit(self, samples: tuple[Array, Array], steps: int, lesson: Lesson) -> None:
        """On [samples, inputs] and the logarithm of truth over reach, for so many samples."""
        (inputs, truth), random = samples, lesson.random
        sample = inputs[random.integers(len(inputs), size=20_000)]
        middle, scale = sample.mean(axis=0), np.maximum(sample.std(axis=0), 0.02)
        learner = _Learner(
            hidden_layer_sizes=self._hidden,
            batch_size=BATCH,
            alpha=0.0,
            shuffle=False,
            random_state=random.integers(2**31),
            beta_2=0.99,
        )
        learner.gradient = self._gradient
        rounds = max(2, steps // ROUND)
        for done in np.arange(rounds) / rounds:
            lesson.progress("Training the network", 0.35 + 0.6 * done)
            chosen = random.integers(len(inputs), size=ROUND)
            x, facts = inputs[chosen], np.zeros((ROUND, self._outputs), np.float32)
            facts[:, 0], facts[:, 1 : 1 + self._anchors] = truth[chosen], x[:, : self._anchors]
            x -= middle
            x /= scale
            learner.learn(x, facts, LEARNING_RATE * min(0.2 + 15 * done, 1 - done))
        first = learner.coefs_[0] / scale[:, None]
        biases = [learner.intercepts_[0] - middle @ first, *learner.intercepts_[1:]]
        self._network = perceptron([first, *learner.coefs_[1:]], biases, "relu")

    def predict(self, inputs: Array) -> Array:
        """[samples, 1 or 3] as shares of reach: the distance, then its low and high ends."""
        outputs = self._network.predict(inputs)
        answer = np.minimum(self._answer(outputs, inputs[:, : self._anchors])[0], 0)[:, None]
        if self._intervals:
            halves = np.exp(np.minimum(outputs[:, -2:], WIDEST)) * [-1, 1]
            answer = np.hstack([answer, np.minimum(answer + halves, 0)])
        shares: Array = np.exp(answer)
        return shares

    def widen(self, below: float, above: float) -> None:
        """Multiplies the halves of every interval."""
        self._network.intercepts_[-1][-2:] += np.log([below, above])

    def add_to(self, graph: Graph, inputs: str) -> str:
        """`predict`, as operations on [samples, inputs]."""

        def columns(x: str, start: int, end: int) -> str:
            return graph.op("Slice", x, np.array([start]), np.array([end]), np.array([1]))

        outputs, choices = add_perceptron(graph, inputs, self._network), 1 + self._anchors
        options = graph.op(
            "Concat", columns(outputs, 0, 1), columns(inputs, 0, choices - 1), axis=1
        )
        shares = graph.op("Softmax", columns(outputs, 1, 1 + choices), axis=1)
        answer = graph.op("ReduceSum", graph.op("Mul", options, shares), np.array([1]))
        answer = graph.op("Min", answer, 0.0)
        if self._intervals:
            halves = graph.op("Min", columns(outputs, 1 + choices, self._outputs), WIDEST)
            sides = np.array([[0.0, -1, 0], [0, 0, 1]])
            offsets = graph.op("MatMul", graph.op("Exp", halves), sides)
            answer = graph.op("Min", graph.op("Add", answer, offsets), 0.0)
        return graph.op("Exp", answer)

    def _answer(self, outputs: Array, anchors: Array) -> tuple[Array, Array, Array]:
        """The log distance, and [choices, samples] of the options and of their shares in it."""
        options = np.concatenate((outputs.T[:1], anchors.T))
        logits = np.ascontiguousarray(outputs.T[1 : 2 + self._anchors])
        shares = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        shares /= shares.sum(axis=0)
        return (options * shares).sum(axis=0), options, shares

    def _gradient(self, outputs: Array, facts: Array) -> Array:
        """Of the absolute relative error, and of the quantile loss at each end of the interval."""
        truth = facts[:, 0]
        answer, options, shares = self._answer(outputs, facts[:, 1 : 1 + self._anchors])
        free = truth >= 0  # then anything beyond reach is right
        error = np.minimum(answer, 0) - truth
        pull = np.where(free, -FREE_PULL * (answer < 0), np.sign(error)).astype(np.float32)
        pull *= np.exp(RELATIVE * np.minimum(error, 2))
        true = np.exp(truth)
        pull += MISSED_PULL * ((true < NEAR) & (true * np.expm1(error) > OVERLOOKED_BY / 2))
        pull += self._modesty * np.sign(answer - options[1])
        gradient = np.empty(outputs.shape[::-1], np.float32)
        gradient[0] = pull * shares[0]
        gradient[1 : 2 + self._anchors] = pull * shares * (options - answer)
        if self._intervals:
            logs = outputs.T[-2:]
            outside = np.array((error, -error)) > np.exp(np.minimum(logs, WIDEST))
            weight = np.where(free, FREE_WEIGHT, 1) * INTERVAL_WEIGHT
            # An answer of "free" cannot be too low, and would shrink its upper half for ever.
            gradient[-2:] = (TAIL - outside) * weight * (outside | (logs > -9))
            gradient[-1] *= answer < 0
        return gradient.T


class _Learner(MLPRegressor):  # type: ignore[misc]
    """scikit-learn's network and optimiser with a loss of our own, for which it has no setting."""

    gradient: Callable[[Array, Array], Array]

    def learn(self, inputs: Array, facts: Array, rate: float) -> None:
        self.learning_rate_init = rate
        if hasattr(self, "_optimizer"):
            self._optimizer.learning_rate_init = rate
        with warnings.catch_warnings():
            # scikit-learn takes Ctrl-C for "that is enough", and would carry on.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                self.partial_fit(inputs, facts)
            except UserWarning:
                raise KeyboardInterrupt from None

    def _backprop(
        self, inputs: Array, facts: Array, *_: Any
    ) -> tuple[float, list[Array], list[Array]]:
        """Replaces the squared error's gradient. The loss itself is of no use to anyone."""
        layers = [inputs]
        for weights, biases in zip(self.coefs_[:-1], self.intercepts_[:-1], strict=True):
            layer = layers[-1] @ weights
            layer += biases
            layers.append(np.maximum(layer, np.zeros_like(biases), out=layer))
        delta = self.gradient(layers[-1] @ self.coefs_[-1] + self.intercepts_[-1], facts)
        delta /= len(inputs)
        of_weights, of_biases = [], []
        ones = np.ones(len(inputs), np.float32)
        for layer, weights in zip(layers[::-1], self.coefs_[::-1], strict=True):
            of_weights.append(layer.T @ delta)
            of_biases.append(ones @ delta)
            if layer is not inputs:
                delta = delta @ weights.T
                delta *= layer > 0
        return 0.0, of_weights[::-1], of_biases[::-1]
