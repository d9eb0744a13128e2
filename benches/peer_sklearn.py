"""scikit-learn's MLPClassifier, in f32. It has Adam but not AdamW, and runs on the CPU alone."""

import time
import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier
from tasks import RATE, STEPS, Run, Task, serve


def prepare(task: Task, device: str, precision: str) -> list[Run]:
    if (device, precision) != ("cpu", "f32") or not task.is_standard():
        return []
    draw, rows = np.random.default_rng(0), STEPS * task.batch
    x = draw.standard_normal((rows, task.widths[0]), np.float32)
    y = draw.integers(task.widths[-1], size=rows)

    def run(calls: int) -> float:
        model = MLPClassifier(task.widths[1:-1], batch_size=task.batch, learning_rate_init=RATE)
        model.set_params(max_iter=calls, n_iter_no_change=calls)
        start = time.perf_counter()
        model.fit(x, y)
        return time.perf_counter() - start

    return [run]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(prepare)
