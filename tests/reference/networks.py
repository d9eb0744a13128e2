"""Writes `networks.safetensors`: small training runs in PyTorch, in f64, for tests to match.

Each case has its data, its first weights, the first step's gradients, the loss of every step and
the last weights. The metadata describes the cases.
"""

import json
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional

STEPS = 50


@dataclass
class Case:
    widths: list[int]
    batch: int
    rows: int
    activation: str
    loss: str
    optimizer: str
    rate: float
    weight_decay: float
    schedule: str
    momentum: float = 0.0


CASES = [
    Case([17, 65, 3], 17, 40, "relu", "cross_entropy", "adamw", 3e-3, 0.01, "cosine"),
    Case([5, 257, 1], 65, 130, "gelu", "mse", "adamw", 1e-3, 0.1, "constant"),
    Case([1, 17, 17, 2], 1, 10, "silu", "cross_entropy", "sgd", 0.02, 0.0, "constant", 0.9),
    Case([3, 1, 65, 4], 257, 258, "tanh", "mse", "sgd", 0.05, 0.01, "cosine", 0.5),
    Case([65, 8, 17], 32, 65, "sigmoid", "cross_entropy", "sgd", 0.5, 0.0, "constant"),
]


class Mlp(torch.nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*ends) for ends in pairwise(case.widths))
        self.activation = getattr(functional, case.activation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(self.activation(x) if index else x)
        return x


def make_optimizer(case: Case, model: Mlp) -> torch.optim.Optimizer:
    if case.optimizer == "adamw":
        return torch.optim.AdamW(model.parameters(), case.rate, weight_decay=case.weight_decay)
    return torch.optim.SGD(
        model.parameters(), case.rate, momentum=case.momentum, weight_decay=case.weight_decay
    )


def train(case: Case) -> dict[str, torch.Tensor]:
    # Drawn in f32, so that storing them loses nothing.
    model = Mlp(case).double()
    x = torch.randn(case.rows, case.widths[0]).double()
    if case.loss == "mse":
        y, loss_of = torch.randn(case.rows, case.widths[-1]).double(), torch.nn.MSELoss().forward
    else:
        y, loss_of = (
            torch.randint(case.widths[-1], (case.rows,)),
            torch.nn.CrossEntropyLoss().forward,
        )

    record = {"x": x, "y": y} | {f"first.{k}": v.clone() for k, v in model.state_dict().items()}
    optimizer = make_optimizer(case, model)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    batches = torch.arange(case.rows).split(case.batch)
    losses = []
    for step in range(STEPS):
        rows = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = loss_of(model(x[rows]), y[rows])
        torch.autograd.backward(loss)
        for name, parameter in model.named_parameters():
            assert parameter.grad is not None
            record.setdefault(f"gradient.{name}", parameter.grad.clone())
        optimizer.step()
        if case.schedule == "cosine":
            schedule.step()
        losses.append(loss.detach())
    last = {f"last.{name}": value for name, value in model.state_dict().items()}
    return record | last | {"losses": torch.stack(losses)}


def main() -> None:
    torch.manual_seed(0)
    tensors = {
        f"{index}.{name}": value.float()
        for index, case in enumerate(CASES)
        for name, value in train(case).items()
    }
    metadata = {"cases": json.dumps([asdict(case) for case in CASES])}
    save_file(tensors, Path(__file__).with_name("networks.safetensors"), metadata)


if __name__ == "__main__":
    main()
