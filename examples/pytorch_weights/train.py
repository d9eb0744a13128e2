"""Trains a small classifier of the digits in PyTorch, and saves it for `main.rs`."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

HERE = Path(__file__).parent


def main() -> None:
    torch.manual_seed(0)
    table = np.loadtxt(HERE / "../../datasets/digits.csv", delimiter=",", skiprows=1)
    x, y = torch.tensor(table[:1500, :-1] / 16).float(), torch.tensor(table[:1500, -1]).long()
    model = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32), nn.GELU(), nn.Linear(32, 10))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for _ in range(200):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(x), y))
        optimizer.step()
    save_file(model.state_dict(), HERE / "digits.safetensors")


if __name__ == "__main__":
    main()
