"""Writes `optimizers.safetensors`: a network's weights after 20 steps of each of PyTorch's
optimisers, and 20 rates of each schedule, in f64. `tests/suite/optimizers.rs` has the same names.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler, swa_utils

STEPS = 20


def optimizers(name: str, model: nn.Sequential) -> list[optim.Optimizer]:
    every = list(model.parameters())
    matrices, vectors = every[::2], every[1::2]
    makers: dict[str, Callable[[], list[optim.Optimizer]]] = {
        "momentum": lambda: [optim.SGD(every, 0.1, momentum=0.9, weight_decay=0.01)],
        "nesterov": lambda: [optim.SGD(every, 0.1, momentum=0.8, nesterov=True)],
        "adam": lambda: [optim.Adam(every, 0.01, betas=(0.8, 0.95), weight_decay=0.1)],
        "adamw": lambda: [optim.AdamW(every, 0.01)],
        "rmsprop": lambda: [optim.RMSprop(every, 0.01)],
        "rmsprop with momentum": lambda: [
            optim.RMSprop(every, 0.003, momentum=0.5, weight_decay=0.1)
        ],
        "muon": lambda: [optim.Muon(matrices, 0.02), optim.AdamW(vectors, 0.02, weight_decay=0.1)],
        "groups": lambda: [optim.AdamW(every[:2], 0.01), optim.SGD(every[2:], 0.3)],
    }
    return makers.get(name, lambda: [optim.SGD(every, 0.3)])()


def train(name: str, model: nn.Sequential, x: Tensor, y: Tensor) -> dict[str, Tensor]:
    blend = swa_utils.get_ema_multi_avg_fn(0.9) if name == "exponential average" else None
    average = swa_utils.AveragedModel(model, multi_avg_fn=blend)
    parts = optimizers(name, model)
    for step in range(STEPS):
        model.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(model(x), y))
        if name == "clipped":
            nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for optimizer in parts:
            optimizer.step()
        if name != "uniform average" or step >= 5:
            average.update_parameters(model)
    return (average.module if name.endswith("average") else model).state_dict()


def schedules() -> dict[str, Tensor]:
    makers: dict[str, Callable[[optim.Optimizer], lr_scheduler.LRScheduler]] = {
        "constant": lambda o: lr_scheduler.ConstantLR(o, 1.0),
        "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS),
        "warm_up": lambda o: lr_scheduler.LinearLR(o, 1 / 6, total_iters=5),
        "one_cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.5, STEPS, cycle_momentum=False),
        "step_decay": lambda o: lr_scheduler.StepLR(o, 3, 0.7),
        "from_fn": lambda o: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + step % 7)),
    }
    rates: dict[str, list[float]] = {name: [] for name in makers}
    for name, make in makers.items():
        optimizer = optim.SGD([torch.zeros(1, requires_grad=True)], 0.5)
        schedule = make(optimizer)
        for _ in range(STEPS):
            rates[name].append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            schedule.step()
    return {f"schedule:{name}": torch.tensor(values) for name, values in rates.items()}


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 19), nn.Tanh(), nn.Linear(19, 4)).double()
    x, y = torch.randn(30, 6).double(), torch.randn(30, 4).double()
    tensors = {"start:x": x, "start:y": y} | schedules()
    tensors |= {f"start:{key}": value for key, value in model.state_dict().items()}
    names = ["sgd", "momentum", "nesterov", "adam", "adamw", "rmsprop", "rmsprop with momentum"]
    names += ["muon", "groups", "clipped", "exponential average", "uniform average"]
    # Muon would otherwise orthogonalise in bf16, whose rounding would hide any small fault.
    with mock.patch.object(torch, "bfloat16", torch.float64):
        for name in names:
            weights = train(name, copy.deepcopy(model), x, y)
            tensors |= {f"{name}:{key}": value for key, value in weights.items()}
    stored = {key: value.float() for key, value in tensors.items()}
    save_file(stored, Path(__file__).with_name("optimizers.safetensors"))


if __name__ == "__main__":
    main()
