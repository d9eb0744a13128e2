"""JAX's training step at its best: optax AdamW, 16 steps in one jitted scan, state donated.

Reads one JSON request a line, and answers each with the microseconds that a step takes.
Compiled steps are kept, so that `compare.py` can alternate with rushlight cheaply.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax

STEPS = 16
SHORTEST_SAMPLE_SECONDS = 0.02

Layers = list[tuple[jax.Array, jax.Array]]
State = tuple[Layers, Any]


def initial_layers(widths: tuple[int, ...]) -> Layers:
    layers = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        weight_key, bias_key = jax.random.split(jax.random.key(index))
        bound = inputs**-0.5
        weight = jax.random.uniform(weight_key, (inputs, outputs), minval=-bound, maxval=bound)
        bias = jax.random.uniform(bias_key, (outputs,), minval=-bound, maxval=bound)
        layers.append((weight, bias))
    return layers


@cache
def runner(
    widths: tuple[int, ...], batch: int, precision: str, unroll: int
) -> Callable[[int], float]:
    """A function that makes so many calls of 16 steps, and returns the seconds that they took."""
    dtype = jnp.bfloat16 if precision == "bf16" else jnp.float32
    product = {"f32": "highest", "tf32": "tensorfloat32", "bf16": "default"}[precision]
    optimizer = optax.adamw(2e-3, weight_decay=0.01)

    def loss(layers: Layers, x: jax.Array, y: jax.Array) -> jax.Array:
        x = x.astype(dtype)
        for index, (weight, bias) in enumerate(layers):
            x = jax.nn.relu(x) if index else x
            x = jnp.dot(x, weight.astype(dtype), precision=product) + bias.astype(dtype)
        losses = optax.softmax_cross_entropy_with_integer_labels(x.astype(jnp.float32), y)
        return jnp.mean(losses)

    def steps(
        state: State, x: jax.Array, y: jax.Array, order: jax.Array
    ) -> tuple[State, jax.Array]:
        def step(state: State, rows: jax.Array) -> tuple[State, jax.Array]:
            layers, moments = state
            value, gradients = jax.value_and_grad(loss)(layers, x[rows], y[rows])
            updates, moments = optimizer.update(gradients, moments, layers)
            return (optax.apply_updates(layers, updates), moments), value

        return jax.lax.scan(step, state, order, unroll=unroll)

    x_key, y_key, order_key = jax.random.split(jax.random.key(100), 3)
    x = jax.random.normal(x_key, (STEPS * batch, widths[0]))
    y = jax.random.randint(y_key, (STEPS * batch,), 0, widths[-1])
    order = jax.random.permutation(order_key, STEPS * batch).reshape(STEPS, batch)
    layers = initial_layers(widths)
    state = (layers, optimizer.init(layers))
    compiled = jax.jit(steps, donate_argnums=0).lower(state, x, y, order).compile()

    def run(calls: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for _ in range(calls):
            state, _ = compiled(state, x, y, order)
        jax.block_until_ready(state)
        return time.perf_counter() - start

    run(1)
    return run


def microseconds_per_step(run: Callable[[int], float], seconds: float) -> float:
    calls = 1
    while run(calls) < SHORTEST_SAMPLE_SECONDS:
        calls *= 2
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < seconds:
        samples.append(run(calls))
    return statistics.median(samples) / (calls * STEPS) * 1e6


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        shape = (tuple(request["widths"]), request["batch"], request["precision"])
        runs = [runner(*shape, unroll) for unroll in (1, 4)]
        print(min(microseconds_per_step(run, request["seconds"]) for run in runs), flush=True)


if __name__ == "__main__":
    main()
