"""PyTorch with fused optimisers: `eager`, `compiled`, or that in a CUDA `graph` of 16 steps."""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise

import torch
from tasks import RATE, STEPS, Run, Task, serve
from torch import Tensor, nn, optim
from torch.nn import functional

LOSSES = {
    "cross-entropy": functional.cross_entropy,
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
}
KEPT: list[object] = []


def make_optimizer(name: str, layers: nn.Module, captured: bool) -> optim.Optimizer:
    if name == "rmsprop":
        return optim.RMSprop(layers.parameters(), RATE, foreach=True, capturable=captured)
    if name in ("sgd", "nesterov"):
        return optim.SGD(layers.parameters(), RATE, 0.9, nesterov=name == "nesterov", fused=True)
    kind = optim.AdamW if name == "adamw" else optim.Adam
    return kind(layers.parameters(), RATE, fused=True, capturable=captured)


def in_graph(steps: Callable[[], None]) -> Callable[[], None]:
    with torch.cuda.stream(torch.cuda.Stream()):
        steps()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        steps()
    return graph.replay


def prepare(task: Task, device: str, precision: str) -> list[Run]:
    mode, rows = sys.argv[1], STEPS * task.batch
    is_eager_prediction = (task.kind, mode) == ("predict", "eager")
    if (mode == "graph" and device != "cuda") or not (task.kind == "mlp" or is_eager_prediction):
        return []
    torch.compiler.reset()
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    layers = nn.ModuleList(nn.Linear(*ends) for ends in pairwise(task.widths)).to(device)
    activation = getattr(functional, task.activation.replace("-", "_"), torch.sin)
    optimizer = make_optimizer(task.optimizer, layers, mode == "graph")
    x = torch.randn(rows, task.widths[0], device=device)
    if task.loss == "cross-entropy":
        y = torch.randint(task.widths[-1], (rows,), device=device)
    else:
        y = torch.randn(rows, task.widths[-1], device=device)
    order = torch.randperm(rows, device=device).reshape(STEPS, task.batch)

    first, *others = layers
    autocast = torch.autocast(device, torch.bfloat16, cache_enabled=is_eager_prediction)
    cast = autocast if precision == "bf16" else nullcontext()

    def forward(x: Tensor) -> Tensor:
        x = first(x)
        for layer in others:
            x = activation(x)
            x = layer(functional.dropout(x, task.dropout) if task.dropout else x)
        return x

    def loss(batch: Tensor) -> Tensor:
        with cast:
            output = forward(x[batch])
        return LOSSES[task.loss](output.float(), y[batch])

    def predictions() -> None:
        rows = x[: task.batch]
        with torch.inference_mode(), cast:
            for _ in range(STEPS):
                forward(rows)
                if device == "cuda":
                    torch.cuda.synchronize()

    chosen_loss = loss if mode == "eager" else torch.compile(loss, dynamic=False)

    def steps() -> None:
        for batch in order:
            optimizer.zero_grad()
            chosen_loss(batch).backward()
            optimizer.step()

    call = in_graph(steps) if mode == "graph" else predictions if is_eager_prediction else steps

    def run(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    # A graph holds only the addresses of what `steps` keeps alive.
    KEPT.append(steps)
    return [run]


if __name__ == "__main__":
    serve(prepare)
