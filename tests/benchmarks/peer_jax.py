"""The same losses in JAX, in float64, fused by hand and with the whole loop compiled."""

import functools

import jax
import jax.numpy as jnp

from tests.benchmarks.peer_numpy import glm_moments  # noqa: F401 - plain arithmetic, which JAX can trace

jax.config.update("jax_enable_x64", True)


def _project(columns, theta):
    """For few columns, a sum of products fuses with what follows; a matrix product does not."""
    return (
        sum(column * weight for column, weight in zip(columns, theta, strict=True))
        if isinstance(columns, tuple)
        else theta @ columns
    )


def _pull(columns, weights):
    return jnp.stack([column @ weights for column in columns]) if isinstance(columns, tuple) else columns @ weights


def layouts(columns):
    """The ways to hold the data that are worth timing."""
    return [jnp.asarray(columns)] + [tuple(map(jnp.asarray, columns))] * (len(columns) <= 4)


def _sum_of_logs(factors):
    """One log for each 16 factors between 1 and 2. XLA's float64 log is scalar, so this halves the kernel's time."""
    whole = factors.size // 16 * 16
    return (
        jnp.log(functools.reduce(jnp.multiply, list(factors[:whole].reshape(16, -1)))).sum()
        + jnp.log(factors[whole:]).sum()
    )


def mixture(columns, theta):
    z = _project(columns, theta)
    decay = jnp.exp(-2 * jnp.abs(z))
    log_cosh = (jnp.abs(z).sum() + _sum_of_logs(1 + decay)) / z.size - jnp.log(2.0)
    return theta @ theta / 2 - log_cosh, theta - _pull(columns, jnp.copysign((1 - decay) / (1 + decay), z)) / z.size


def logistic(columns, w):
    margins = _project(columns, w)
    shift = jnp.maximum(margins.min(), 0.0)
    scaled = jnp.exp(-jnp.abs(margins - shift))
    decay = jnp.maximum(scaled * jnp.exp(-shift), 1e-300)
    risk = (scaled * jnp.log1p(decay) / decay - jnp.minimum(margins, 0)).sum()
    log_risk = jnp.log(risk / margins.size) - shift
    plain = jnp.maximum(jnp.exp(log_risk), 1e-300)
    return log_risk, -_pull(columns, jnp.where(margins < 0, 1.0, scaled) / (1 + decay)) / (
        risk * -jnp.expm1(-plain) / plain
    )


def glm(data, theta):
    columns, target = data
    z = _project(columns, theta)
    residual = z * z - target
    return residual @ residual / (2 * z.size), _pull(columns, z * residual) * (2 / z.size)


@functools.partial(jax.jit, static_argnums=0)
def descend(loss, data, theta, step, optimum, target, budget):
    def advance(state):
        iteration, theta, value, gradient = state
        theta = theta - jnp.where(step > 0, step, (value - optimum) / (gradient @ gradient)) * gradient
        return iteration + 1, theta, *loss(data, theta)

    start = 0, theta, *loss(data, theta)
    return jax.lax.while_loop(lambda state: (state[2] > target) & (state[0] < budget), advance, start)[:2]
