"""The pen's size, measured against the wheels.

With free response curves, a pen that is too large on every side looks almost like sensors that see
further. Two things tell them apart: a sonar or time of flight reads about zero at contact, and an
oblique ray gains more from the extra gap than a square one. Infrared has only the second, and it is
no better than the model of its optics. So the wheels are the ruler, and the readings refine them.
"""

import math

import numpy as np

from proxirig.arrays import Floats
from proxirig.calibration.labels.pen.sensors import NARROW_BEAM, beam_width
from proxirig.calibration.labels.pen.smoother import Smoother

WHEEL_ERROR = 0.012  # the standard deviation of the scale of a robot's wheels
# The standard deviations of the scale that the infrared model's errors leave, each with its prior
# probability. Some reflective sensors are not as it describes them.
REFLECTIVE_ERRORS, TRIANGULATING_ERRORS = {0.01: 0.6, 0.035: 0.4}, {0.004: 0.7, 0.015: 0.3}
DISTRUSTED = 0.04  # a scale that the readings put further from 1 is less and less pulled back
LIMITS = 0.055, 0.08  # a size is wrong beyond three standard errors, kept within these shares
MAX_UNEVEN = 0.04  # of the width against the depth, which every kind of sensor measures well
INDIFFERENT = 0.01  # of the mean negative log-likelihood of a reading
SLIGHT_DIMMING = 0.3  # as a power of the cosine of incidence


def with_size_free(fit: Smoother) -> Smoother:
    fit = fit.copy()
    fit.stds[[fit.wheels.start, fit.aspect.start]] = 0.3
    for optics in _infrared_optics(fit):
        if _triangulates(fit.values[optics]):
            # It measures an angle, not a brightness. Free terms of incidence would hide the size.
            for term in range(optics.start + 1, optics.start + 4):
                fit.hold(term, 0.0)
    fit.minimise(4)
    if is_wrong_size(fit):  # steps are short, and the size found will be told
        fit.minimise(12)
    surprising = is_wrong_size(fit) or abs(fit.values[fit.wheels.start]) > DISTRUSTED
    if surprising and _infrared_optics(fit):
        # Weak or noisy infrared fits almost any scale, which then drifts with no cause.
        as_counted = fit.copy()
        as_counted.hold(fit.wheels.start, 0.0)
        as_counted.minimise(8)
        if as_counted.misfit() < fit.misfit() + INDIFFERENT:
            return as_counted
    return fit


def with_size_given(measured: Smoother) -> Smoother:
    """The walls stand as given, and the wheels' scale is its posterior mean."""
    fit, scale = measured.copy(), measured.values[measured.wheels.start]
    spread, errors = max(WHEEL_ERROR, abs(scale) - DISTRUSTED), _scale_errors(measured)
    variances = spread**2 + np.square([*errors])
    chances = (
        np.array([*errors.values()]) * np.exp(-0.5 * scale**2 / variances) / np.sqrt(variances)
    )
    fit.hold(fit.aspect.start, 0.0)
    fit.hold(fit.wheels.start, scale * np.average(spread**2 / variances, weights=chances + 1e-300))
    fit.minimise(6, tolerance=0.001)
    return fit


def size_by_wheels(measured: Smoother) -> tuple[float, float]:
    """The pen's width and depth in the metres that the wheels count, over those given."""
    scale, aspect = measured.values[[measured.wheels.start, measured.aspect.start]]
    return math.exp(aspect - scale), math.exp(-aspect - scale)


def is_wrong_size(measured: Smoother) -> bool:
    scale, aspect = np.abs(measured.values[[measured.wheels.start, measured.aspect.start]])
    limit = np.clip(3 * math.hypot(WHEEL_ERROR, max(_scale_errors(measured))), *LIMITS)
    return bool(scale > limit or 2 * aspect > MAX_UNEVEN)


def _scale_errors(fit: Smoother) -> dict[float, float]:
    """A mixture of normal errors. Infrared outweighs other sensors in the fit, so it sets them."""
    errors = {0.0: 1.0}
    if kinds := [_triangulates(fit.values[optics]) for optics in _infrared_optics(fit)]:
        errors = TRIANGULATING_ERRORS if all(kinds) else REFLECTIVE_ERRORS
    fitted = math.sqrt(fit.covariance[fit.wheels.start, fit.wheels.start])
    return {math.hypot(error, fitted): chance for error, chance in errors.items()}


def _infrared_optics(fit: Smoother) -> list[slice]:
    return [fit.optics[sensor] for sensor, term in fit.terms.items() if term.kind == "infrared"]


def _triangulates(optics: Floats) -> bool:
    return bool(beam_width(optics) < NARROW_BEAM and abs(optics[1]) < SLIGHT_DIMMING)
