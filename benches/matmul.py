"""Times PyTorch on the products of `rushlight bench matmul`, and prints the ratios of the rates."""

import argparse
import json
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import torch
from tasks import STEPS, microseconds_per_step


def time_torch(name: str, shape: str, device: str, seconds: float, f32_results: bool) -> float:
    precision, direction = name.split(" ", 1)
    rows, depth, cols = map(int, shape.split("x"))
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    x, weight, slope = (
        torch.randn(size, device=device, dtype=dtype)
        for size in [(rows, depth), (cols, depth), (rows, cols)]
    )
    pairs = [(x, weight.T), (slope, weight), (slope.T, x)][: 1 if direction == "forward" else 3]
    # Only CUDA can give bf16 operands f32 results, as rushlight does.
    is_widened = f32_results and (precision, device) == ("bf16", "cuda")
    multiply = partial(torch.mm, out_dtype=torch.float32) if is_widened else torch.mm
    products = [(left, right, multiply(left, right)) for left, right in pairs]

    def run(calls: int) -> float:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            for left, right, result in products:
                multiply(left, right, out=result)
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    return microseconds_per_step(run, seconds) * STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--least", type=float, default=0, help="multiply-adds of a product")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"])
    # A GPU lowers its clock under load, so a short timing depends on what came before it.
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument(
        "--programs", type=Path, default=Path(__file__).parents[1] / "target/release"
    )
    options = parser.parse_args()

    command = [options.programs / "rushlight", "bench", "matmul", "--json"]
    command += ["--device", options.device, "--seconds", str(options.seconds)]
    command += ["--precision", options.precision] if options.precision else []
    rounds: dict[tuple[str, str], list[list[float]]] = {}
    for _ in range(options.rounds):
        for ours in map(json.loads, subprocess.check_output(command).splitlines()):
            if ours["way"] == "rushlight" and ours["size"] >= options.least:
                case = (ours["name"], ours["shape"])
                theirs = [
                    time_torch(*case, options.device, options.seconds, x) for x in (False, True)
                ]
                rounds.setdefault(case, []).append([ours["us"], *theirs])
    columns = "".join(f"{name:>12}{'ratio':>8}" for name in ["PyTorch", "f32 results"])
    print(f"{'microseconds':36}{'rushlight':>12}{columns}")
    for (name, shape), times in rounds.items():
        ours, *theirs = map(statistics.median, zip(*times, strict=True))
        cells = "".join(f"{time:12.1f}{time / ours:8.2f}" for time in theirs)
        print(f"{name:20}{shape:16}{ours:12.1f}{cells}")


if __name__ == "__main__":
    main()
