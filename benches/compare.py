"""Times rushlight's training step beside JAX's, in alternation, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
WORKLOADS = ["tiny", "table", "mnist", "medium", "narrow", "wide"]


def time_rushlight(options: argparse.Namespace, workload: str) -> dict[str, object]:
    command = [options.rushlight, "bench", "train", "--json", "--workload", workload]
    command += ["--device", options.device, "--precision", options.precision]
    command += ["--seconds", str(options.seconds)]
    timing: dict[str, object] = json.loads(subprocess.check_output(command))
    return timing


def start_jax(device: str) -> subprocess.Popen[str]:
    """JAX has a process of its own, so that its idle threads are asleep while rushlight runs."""
    settings = {"JAX_PLATFORMS": device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | settings
    command = [sys.executable, str(HERE / "jax_step.py")]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def time_peer(peer: subprocess.Popen[str], request: dict[str, object]) -> float:
    assert peer.stdin and peer.stdout
    print(json.dumps(request), file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="default: all that suit the device")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument("--rushlight", default=str(HERE.parent / "target/release/rushlight"))
    options = parser.parse_args()

    print(f"{options.device}, {options.precision}: microseconds a step")
    print(f"{'workload':10}{'rushlight':>12}{'JAX':>12}{'ratio':>8}")
    with start_jax(options.device) as jax:
        for workload in options.workloads or WORKLOADS[: -1 if options.device == "cpu" else None]:
            ours, theirs = [], []
            for _ in range(options.rounds):
                timing = time_rushlight(options, workload)
                ours.append(float(str(timing["us_per_step"])))
                theirs.append(time_peer(jax, timing | {"seconds": options.seconds}))
            us, jax_us = statistics.median(ours), statistics.median(theirs)
            print(f"{workload:10}{us:12.1f}{jax_us:12.1f}{jax_us / us:8.2f}", flush=True)


if __name__ == "__main__":
    main()
