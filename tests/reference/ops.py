"""Writes `ops.safetensors`: PyTorch's value and gradients for each op, layer and loss, in f64.

`tests/suite/ops.rs` has a function of the same name for each case. It feeds any tensor with
five rows as a batch, and makes the others constants.
"""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as f

Case = tuple[Callable[..., Tensor], list[Tensor]]


def normal(*shape: int) -> Tensor:
    return (torch.randn(shape) * 1.5).double().requires_grad_()


def positive(*shape: int) -> Tensor:
    return (torch.rand(shape) + 0.1).double().requires_grad_()


def fixed(*shape: int) -> Tensor:
    return torch.rand(shape).double()


def whole(count: int, *shape: int) -> Tensor:
    return torch.randint(count, shape)


def corners() -> Tensor:
    """Values with ties and zeros, where slopes are a matter of convention."""
    return (whole(5, 5, 7) - 2).double().requires_grad_()


def pointwise() -> dict[str, Case]:
    smooth = ["neg", "exp", "sin", "cos", "tanh", "sigmoid", "erf", "floor", "square"]
    cases: dict[str, Case] = {name: (getattr(torch, name), [normal(5, 7)]) for name in smooth}
    cases |= {name: (getattr(torch, name), [positive(5, 7)]) for name in ["sqrt", "log", "log1p"]}
    cases |= {name: (getattr(torch, name), [corners()]) for name in ["abs", "sign"]}
    for name in ["relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus"]:
        cases[name] = (getattr(f, name), [(corners().detach() * fixed(5, 7) * 3).float().double()])
        cases[name][1][0].requires_grad_()
    for name in ["gt", "lt", "ge", "le", "eq", "ne", "maximum", "minimum"]:
        cases[name] = (getattr(torch, name), [corners(), corners()])
    return cases | {
        "add": (torch.add, [normal(5, 3, 4), normal(4)]),
        "sub": (torch.sub, [normal(5, 1), normal(1, 7)]),
        "mul": (torch.mul, [normal(5, 1, 4), normal(3, 1)]),
        "div": (torch.div, [normal(), positive(5, 7)]),
        "whole powers": (lambda x: x**3 + (x * x + 1) ** -2, [corners()]),
        "other powers": (lambda x: x**1.5 + x**-0.3, [positive(5, 7)]),
        "clamp": (lambda x: x.clamp(-1, 0.5), [corners()]),
        "where": (lambda x, y: torch.where(x > 0, x, y), [normal(5, 7), normal(7)]),
        "detach": (lambda x: x * x.detach(), [normal(5, 7)]),
        "own gradient": (lambda x: x.floor() + (x**2 - (x**2).detach()), [normal(5, 7)]),
    }


def second_derivative(x: Tensor, w: Tensor) -> Tensor:
    return torch.autograd.grad((x @ w).tanh().sum(), x, create_graph=True)[0]


def shaping() -> dict[str, Case]:
    return {
        "sum": (lambda x: x.sum((0, 2)), [normal(5, 3, 4)]),
        "mean": (lambda x: x.mean(1, keepdim=True), [normal(5, 3, 4)]),
        "max": (lambda x: x.amax(-1), [corners()]),
        "min": (lambda x: x.amin(0), [corners()]),
        "var": (lambda x: x.var(0, correction=0), [normal(5, 7)]),
        "logsumexp": (lambda x: x.logsumexp((1, 2)), [normal(5, 3, 4)]),
        "argmax": (lambda x: x.argmax(1), [corners()]),
        "softmax": (lambda x: x.softmax(-1), [normal(5, 3, 4)]),
        "softmax of rows": (lambda x: x.softmax(0), [normal(5, 7)]),
        "log_softmax": (lambda x: x.log_softmax(1), [normal(5, 7)]),
        "reshape": (lambda x: x.reshape(4, 6).unsqueeze(-1), [normal(2, 3, 4)]),
        "flatten": (lambda x: x.flatten(1), [normal(5, 3, 4)]),
        "transpose": (lambda x: x.transpose(1, 2), [normal(5, 3, 4)]),
        "broadcast_to": (lambda x: x.expand(2, 3, 4), [normal(3, 1)]),
        "slice": (lambda x: x[:, 1:3, 2], [normal(5, 3, 4)]),
        "slice of rows": (lambda x: x[2:], [normal(6, 70)]),
        "cat": (lambda x, y: torch.cat([x, y, x], -1), [normal(5, 3, 4), normal(5, 3, 30)]),
        "stack": (lambda x, y: torch.stack([x, y]), [normal(3, 4), normal(3, 4)]),
        "roll": (lambda x: x.roll((1, -2), (0, 1)), [normal(4, 7)]),
        "lookup": (lambda x, i: x[i], [normal(4, 2, 3), whole(4, 5, 6)]),
        "gather": (lambda x, i: x.gather(1, i), [normal(5, 7), whole(7, 5, 9)]),
        "gather one": (lambda x, i: x.gather(1, i), [normal(5, 7, 2), whole(7, 5, 1, 2)]),
        "matmul": (torch.matmul, [normal(5, 7), normal(7, 3)]),
        "matmul over rows": (lambda x, y: x.T @ y, [normal(5, 7), normal(5, 3)]),
        "matmul of vectors": (lambda x, y: y @ (x @ y), [normal(7, 7), normal(7)]),
        "matmul of a stack": (torch.matmul, [normal(5, 2, 7), normal(7, 3)]),
        "matmul of stacks": (torch.matmul, [normal(5, 2, 7), normal(5, 7, 3)]),
        "matmul that broadcasts": (torch.matmul, [normal(2, 1, 3, 4), normal(6, 4, 2)]),
        "second derivative": (second_derivative, [normal(5, 3), normal(3, 4)]),
    }


class Periodic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(1, 3, 4))

    def forward(self, x: Tensor) -> Tensor:
        angles = 2 * math.pi * x[..., None] * self.weight
        return torch.cat([angles.cos(), angles.sin()], -1)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def layers() -> dict[str, Case]:
    return {
        "Linear": (nn.Linear(7, 3), [normal(5, 2, 7)]),
        "Linear without bias": (nn.Linear(7, 3, bias=False), [normal(5, 7)]),
        "Embedding": (nn.Embedding(70, 20), [whole(70, 5, 9)]),
        "Periodic": (Periodic(), [positive(5, 3)]),
        "LayerNorm": (nn.LayerNorm(7), [normal(5, 7)]),
        "RmsNorm": (nn.RMSNorm(7, eps=torch.finfo().eps), [normal(5, 2, 7)]),
        "BatchNorm": (nn.BatchNorm1d(7), [normal(5, 7)]),
        "BatchNorm evaluating": (nn.BatchNorm1d(7).eval(), [normal(5, 7)]),
        "Dropout evaluating": (nn.Dropout().eval(), [normal(5, 7)]),
        "Residual": (Residual(nn.Linear(7, 4), nn.Tanh(), nn.Linear(4, 7)), [normal(5, 7)]),
    }


def weighted_by_rows(x: Tensor, y: Tensor, classes: Tensor, rows: Tensor) -> Tensor:
    losses = f.cross_entropy(x, y, classes, reduction="none", label_smoothing=0.1)
    return (losses * rows).sum() / (classes[y] * rows).sum()


def quantile(x: Tensor, y: Tensor) -> Tensor:
    return torch.maximum(0.9 * (y - x), -0.1 * (y - x)).mean()


def losses() -> dict[str, Case]:
    labelled, paired = [normal(5, 7), whole(7, 5)], [normal(5, 3), normal(5, 3)]
    return {
        "cross_entropy": (f.cross_entropy, labelled),
        "smoothing": (lambda x, y: f.cross_entropy(x, y, label_smoothing=0.2), labelled),
        "class weights": (f.cross_entropy, [*labelled, fixed(7)]),
        "row weights": (weighted_by_rows, [*labelled, fixed(7), fixed(5)]),
        "binary_cross_entropy": (f.binary_cross_entropy_with_logits, [corners(), fixed(5, 7)]),
        "mse": (f.mse_loss, paired),
        "mae": (f.l1_loss, paired),
        "huber": (lambda x, y: f.huber_loss(x, y, delta=1.5), paired),
        "quantile": (quantile, paired),
    }


def record(function: Callable[..., Tensor], inputs: list[Tensor]) -> dict[str, Tensor]:
    module = function.double() if isinstance(function, nn.Module) else nn.Identity()
    state = {name: x for name, x in module.state_dict().items() if x.is_floating_point()}
    for value in state.values():
        value.copy_(torch.rand(value.shape) + 0.2)
    tensors = {f"before/{name}": value.clone() for name, value in state.items()}
    tensors |= {f"input/{index}": x for index, x in enumerate(inputs)}

    output = function(*inputs).double()
    weights = normal(*output.shape).detach()
    wanted = {str(index): x for index, x in enumerate(inputs) if x.requires_grad}
    wanted |= dict(module.named_parameters())
    if output.requires_grad:
        gradients = torch.autograd.grad((output * weights).sum(), list(wanted.values()))
        tensors |= {f"gradient/{name}": g for name, g in zip(wanted, gradients, strict=True)}
    after = {f"after/{name}": value for name, value in state.items()}
    return tensors | after | {"output": output, "weights": weights}


def main() -> None:
    torch.manual_seed(0)
    tensors = {
        f"{name}:{key}": value.detach().float().contiguous()
        for name, case in (pointwise() | shaping() | layers() | losses()).items()
        for key, value in record(*case).items()
    }
    save_file(tensors, Path(__file__).with_name("ops.safetensors"))


if __name__ == "__main__":
    main()
