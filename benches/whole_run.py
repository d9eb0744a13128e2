"""Times a whole `rushlight train` of Fashion-MNIST beside the same run in JAX, from the start of
the process to the saved model."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
State = tuple[Any, Any]
EPOCHS, BATCH, TRAINING_ROWS = 10, 128, 54_000


def train_in_jax(data: Path, out: Path) -> None:
    import jax
    import jax.numpy as jnp
    import numpy as np
    import optax
    from peer_jax import Layers, forward, initial_layers
    from tasks import RATE, Task

    def read(part: str) -> tuple[jax.Array, jax.Array]:
        images = gzip.decompress((data / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((data / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
        return jnp.asarray(x), jnp.asarray(np.frombuffer(labels, np.uint8, offset=8), jnp.int32)

    task, steps = Task("", (784, 256, 128, 10), BATCH), TRAINING_ROWS // BATCH
    optimizer = optax.adamw(optax.cosine_decay_schedule(RATE, EPOCHS * steps), weight_decay=0.01)

    def loss(layers: Layers, x: jax.Array, y: jax.Array) -> jax.Array:
        logits = forward(task, "tf32", layers, (x - 72.9) / 90.0, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def epoch(
        state: State, x: jax.Array, y: jax.Array, order: jax.Array
    ) -> tuple[State, jax.Array]:
        def step(state: State, rows: jax.Array) -> tuple[State, None]:
            gradients = jax.grad(loss)(state[0], x[rows], y[rows])
            updates, moments = optimizer.update(gradients, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), None

        state, _ = jax.lax.scan(step, state, order)
        return state, loss(state[0], x[TRAINING_ROWS:], y[TRAINING_ROWS:])

    (x, y), layers, draw = read("train"), initial_layers(task.widths), np.random.default_rng(0)
    state, compiled = (layers, optimizer.init(layers)), jax.jit(epoch, donate_argnums=0)
    for _ in range(EPOCHS):
        order = draw.permutation(TRAINING_ROWS)[: steps * BATCH].reshape(steps, BATCH)
        state, validation_loss = compiled(state, x, y, order)
        print(float(validation_loss))
    np.savez(out / "model.npz", *jax.tree.leaves(state[0]))
    print(float(jax.jit(loss)(state[0], *read("t10k"))))


def measure(command: list[str], device: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process."""
    environment = os.environ | {"JAX_PLATFORMS": device}
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rushlight", default=str(HERE.parent / "target/release/rushlight"))
    parser.add_argument("--jax-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.jax_into:
        return train_in_jax(options.data, options.jax_into)

    with tempfile.TemporaryDirectory() as out:
        data, device = str(options.data), options.device
        ours = [options.rushlight, "train", data, "--device", device, "--out", out, "--force"]
        theirs = [sys.executable, __file__, "--data", data, "--jax-into", out]
        rounds = [[measure(run, device) for run in (ours, theirs)] for _ in range(options.rounds)]
    for name, runs in zip(["rushlight", "JAX"], zip(*rounds, strict=True), strict=True):
        seconds, megabytes = (statistics.median(values) for values in zip(*runs, strict=True))
        print(f"{name:10}{seconds:8.2f} s (the first {runs[0][0]:.2f} s){megabytes:8.0f} MB")


if __name__ == "__main__":
    main()
