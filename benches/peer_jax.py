"""JAX at its best: optax, 16 steps in one jitted scan with unroll 1 or 4, and the state donated."""

import time
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax
from tasks import RATE, STEPS, Run, Task, serve

Layers = list[tuple[jax.Array, jax.Array]]
Residual = tuple[jax.Array, list[tuple[jax.Array, jax.Array, Layers]], list[Layers]]
State = tuple[Any, optax.OptState, jax.Array]

ACTIVATIONS = {
    "leaky-relu": jax.nn.leaky_relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "sine": jnp.sin,
}
LOSSES = {
    "cross-entropy": optax.softmax_cross_entropy_with_integer_labels,
    "mse": optax.squared_error,
    "mae": lambda output, target: jnp.abs(output - target),
    "huber": optax.huber_loss,
}
OPTIMIZERS = {
    "adamw": optax.adamw(RATE, weight_decay=0.01),
    "adam": optax.adam(RATE),
    "sgd": optax.sgd(RATE, 0.9),
    "nesterov": optax.sgd(RATE, 0.9, nesterov=True),
    "rmsprop": optax.rmsprop(RATE, 0.99, eps_in_sqrt=False),
}
CATEGORIES, EMBEDDING_WIDTH = 1000, 16
PRODUCTS = {"f32": "highest", "tf32": "tensorfloat32", "bf16": "default"}


def initial_layers(widths: tuple[int, ...]) -> Layers:
    layers = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        weight_key, bias_key = jax.random.split(jax.random.key(index))
        bound = inputs**-0.5
        weight = jax.random.uniform(weight_key, (inputs, outputs), minval=-bound, maxval=bound)
        bias = jax.random.uniform(bias_key, (outputs,), minval=-bound, maxval=bound)
        layers.append((weight, bias))
    return layers


def forward(task: Task, precision: str, layers: Layers, x: jax.Array, key: jax.Array) -> jax.Array:
    dtype = jnp.bfloat16 if precision == "bf16" else jnp.float32
    activation = ACTIVATIONS.get(task.activation) or getattr(jax.nn, task.activation)
    x = x.astype(dtype)
    for index, (weight, bias) in enumerate(layers):
        x = activation(x) if index else x
        if index and task.dropout:
            kept = jax.random.bernoulli(jax.random.fold_in(key, index), 1 - task.dropout, x.shape)
            x = jnp.where(kept, x / (1 - task.dropout), 0)
        x = jnp.dot(x, weight.astype(dtype), precision=PRODUCTS[precision]) + bias.astype(dtype)
    return x.astype(jnp.float32)


def initial_residual(task: Task) -> Residual:
    features, width, *inner, outputs = task.widths
    table = jax.random.normal(jax.random.key(0), (features * CATEGORIES, EMBEDDING_WIDTH))
    blocks = [(jnp.ones(width), jnp.zeros(width), initial_layers((width, n, width))) for n in inner]
    ends = [
        initial_layers(ends) for ends in [(features * EMBEDDING_WIDTH, width), (width, outputs)]
    ]
    return table, blocks, ends


def residual(
    task: Task, precision: str, model: Residual, x: jax.Array, key: jax.Array
) -> jax.Array:
    table, blocks, (first, last) = model
    x = table[x + jnp.arange(x.shape[1]) * CATEGORIES].reshape(len(x), -1)
    x = forward(task, precision, first, x, key)
    for index, (gain, bias, layers) in enumerate(blocks):
        normed = jax.nn.standardize(x) * gain + bias
        x += forward(task, precision, layers, normed, jax.random.fold_in(key, index))
    return forward(task, precision, last, x, key)


def predictor(task: Task, precision: str) -> Run:
    layers = initial_layers(task.widths)
    x = jax.random.normal(jax.random.key(0), (task.batch, task.widths[0]))
    compiled = jax.jit(lambda layers, x: forward(task, precision, layers, x, x))

    def run(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls * STEPS):
            compiled(layers, x).block_until_ready()
        return time.perf_counter() - start

    return run


def runner(task: Task, precision: str, unroll: int) -> Run:
    optimizer, rows = OPTIMIZERS[task.optimizer], STEPS * task.batch

    def loss(model: Layers | Residual, x: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        if isinstance(model, tuple):
            output = residual(task, precision, model, x, key)
        else:
            output = forward(task, precision, model, x, key)
        return jnp.mean(LOSSES[task.loss](output, x if task.kind == "autoencoder" else y))

    def steps(state: State, x: jax.Array, y: jax.Array, order: jax.Array) -> tuple[State, Any]:
        def step(state: State, batch: jax.Array) -> tuple[State, jax.Array]:
            layers, moments, key = state
            key = jax.random.fold_in(key, 0) if task.dropout else key
            value, gradients = jax.value_and_grad(loss)(layers, x[batch], y[batch], key)
            updates, moments = optimizer.update(gradients, moments, layers)
            return (optax.apply_updates(layers, updates), moments, key), value

        return jax.lax.scan(step, state, order, unroll=unroll)

    x_key, y_key, order_key, key = jax.random.split(jax.random.key(100), 4)
    x = jax.random.normal(x_key, (rows, task.widths[0]))
    if task.loss == "cross-entropy":
        y = jax.random.randint(y_key, (rows,), 0, task.widths[-1])
    else:
        y = jax.random.normal(y_key, (rows, task.widths[-1]))
    order = jax.random.permutation(order_key, rows).reshape(STEPS, task.batch)
    layers: Layers | Residual = initial_layers(task.widths)
    if task.kind == "residual":
        x, layers = jax.random.randint(x_key, x.shape, 0, CATEGORIES), initial_residual(task)
    state = (layers, optimizer.init(layers), key)
    all_steps = steps
    if task.members > 1:
        state = jax.tree.map(lambda leaf: jnp.stack([leaf] * task.members), state)
        keys = jax.random.split(order_key, task.members)
        order = jax.vmap(lambda key: jax.random.permutation(key, order.ravel()))(keys)
        order = order.reshape(task.members, STEPS, task.batch)
        all_steps = jax.vmap(steps, in_axes=(0, None, None, 0))
    compiled = jax.jit(all_steps, donate_argnums=0).lower(state, x, y, order).compile()

    def run(calls: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for _ in range(calls):
            state, _ = compiled(state, x, y, order)
        jax.block_until_ready(state)
        return time.perf_counter() - start

    return run


def prepare(task: Task, _: str, precision: str) -> list[Run]:
    if task.kind == "predict":
        return [predictor(task, precision)]
    return [runner(task, precision, unroll) for unroll in (1, 4)]


if __name__ == "__main__":
    serve(prepare)
