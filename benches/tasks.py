"""What is timed, and the clock that every peer is timed by."""

import json
import math
import random
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

# The batches of rows that steps draw from, and the steps of one call to a peer.
STEPS = 16
RATE = 2e-3
SHORTEST_SAMPLE_SECONDS = 0.02

ACTIVATIONS = ["relu", "leaky-relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "tanh"]
ACTIVATIONS += ["sigmoid", "sine"]
LOSSES = ["cross-entropy", "mse", "mae", "huber"]
OPTIMIZERS = ["adamw", "adam", "sgd", "nesterov", "rmsprop"]

# Makes so many calls of STEPS steps, and returns the seconds that they took.
Run = Callable[[int], float]


@dataclass(frozen=True)
class Task:
    name: str
    widths: tuple[int, ...]
    batch: int
    activation: str = "relu"
    loss: str = "cross-entropy"
    optimizer: str = "adamw"
    dropout: float = 0.0
    # "mlp"; "autoencoder", whose target is its input; "residual", with an embedding for each input
    # and a block for each hidden width but the first; or "predict", a forward pass over the batch.
    kind: str = "mlp"
    # Copies with weights and orders of their own, which all take each step.
    members: int = 1

    def flops(self) -> float:
        weights = [inputs * outputs for inputs, outputs in pairwise(self.widths)]
        if self.kind != "mlp":
            return 2.0 * self.batch * sum(weights) if self.kind == "predict" else math.nan
        return 2.0 * self.members * self.batch * (3 * sum(weights) - weights[0])

    def is_standard(self) -> bool:
        return self == Task(self.name, self.widths, self.batch)


COMPOSED = [
    Task("residual", (8, 128, 256, 256, 5), 256, "gelu", dropout=0.1, kind="residual"),
    Task("autoencode", (256, 128, 32, 128, 256), 128, "gelu", "mse", kind="autoencoder"),
    Task("sines", (2, 128, 128, 128, 3), 1024, "sine", "mse"),
]
PREDICTIONS = [
    Task("many rows", (784, 256, 128, 10), 10_000, kind="predict"),
    Task("one row", (784, 256, 128, 10), 1, kind="predict"),
]


def drawn(seed: int, count: int = 10) -> list[Task]:
    """Networks that nothing was tuned to. Every second one has dropout."""
    draw = random.Random(seed)

    def log_uniform(low: int, high: int) -> int:
        return round(math.exp(draw.uniform(math.log(low), math.log(high))))

    tasks = []
    for index in range(count):
        hidden = [log_uniform(16, 512) for _ in range(draw.randint(1, 4))]
        loss = draw.choice(LOSSES)
        outputs = draw.randint(2, 10) if loss == "cross-entropy" else 1
        widths, batch = (log_uniform(4, 1000), *hidden, outputs), log_uniform(16, 1024)
        activation, optimizer = draw.choice(ACTIVATIONS), draw.choice(OPTIMIZERS)
        dropout = 0.1 * (index % 2)
        tasks.append(Task(f"drawn-{index}", widths, batch, activation, loss, optimizer, dropout))
    return tasks


def microseconds_per_step(run: Run, seconds: float) -> float:
    calls = 1
    while (first := run(calls)) < SHORTEST_SAMPLE_SECONDS:
        calls *= 2
    samples = [first]
    while sum(samples) < seconds:
        samples.append(run(calls))
    return statistics.median(samples) / (calls * STEPS) * 1e6


def serve(prepare: Callable[[Task, str, str], Sequence[Run]]) -> None:
    """Answers each line of standard input with the time of the quickest of a peer's ways to run
    the task, or NaN if it has none. They are kept, so that asking again costs no compilation."""
    prepared: dict[tuple[Task, str, str], Sequence[Run]] = {}
    for line in sys.stdin:
        request = json.loads(line)
        task = Task(**request["task"] | {"widths": tuple(request["task"]["widths"])})
        key = (task, request["device"], request["precision"])
        if key not in prepared:
            prepared[key] = prepare(*key)
            for warm_up in prepared[key]:
                warm_up(1)
        times = [microseconds_per_step(run, request["seconds"]) for run in prepared[key]]
        print(min(times, default=math.nan), flush=True)
