"""Times rushlight's training step beside its peers', in alternation, and prints the ratios."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from tasks import COMPOSED, PREDICTIONS, RATE, Task, drawn

HERE = Path(__file__).parent
WORKLOADS = ["tiny", "table", "mnist", "medium", "narrow", "wide"]
PEERS = {
    "jax": ["peer_jax.py"],
    "torch-eager": ["peer_torch.py", "eager"],
    "torch-compiled": ["peer_torch.py", "compiled"],
    "torch-graph": ["peer_torch.py", "graph"],
    "sklearn": ["peer_sklearn.py"],
    "candle-nn": [],
}


class Peer:
    """Each has a process of its own, so that its threads are asleep while the others run."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        environment |= {"JAX_PLATFORMS": options.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        # Without this, candle reads the list of processors again for each product.
        environment["RAYON_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
        command, pipe = [str(options.programs / "timer"), name], subprocess.PIPE
        if script := PEERS.get(name):
            command = [sys.executable, str(HERE / script[0]), *script[1:]]
        self.process = subprocess.Popen(command, 1, None, pipe, pipe, text=True, env=environment)

    def time(self, task: Task, precision: str, options: argparse.Namespace) -> float:
        request = {"task": asdict(task), "device": options.device, "precision": precision}
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request | {"seconds": options.seconds}), file=self.process.stdin)
        return float(self.process.stdout.readline())


def bench(options: argparse.Namespace, *flags: object) -> str:
    command = [options.programs / "rushlight", "bench", "train", "--json", *flags]
    command += ["--device", options.device]
    return subprocess.check_output([str(word) for word in command], text=True)


def standard(name: str, options: argparse.Namespace) -> Task:
    timing = json.loads(bench(options, "--workload", name, "--seconds", 0, "--precision", "bf16"))
    return Task(name, tuple(timing["widths"]), timing["batch"], members=options.members)


def time_rushlight(task: Task, options: argparse.Namespace) -> float:
    flags = ["--widths", ",".join(map(str, task.widths)), "--batch", task.batch, "--lr", RATE]
    flags += ["--activation", task.activation, "--optimizer", task.optimizer]
    flags += ["--dropout", task.dropout, "--precision", options.precision]
    flags += ["--members", task.members]
    flags += [] if task.loss == "cross-entropy" else ["--loss", task.loss]
    return float(json.loads(bench(options, *flags, "--seconds", options.seconds))["us_per_step"])


def compare(
    task: Task, peers: dict[str, Peer], library: Peer, peak: float, options: argparse.Namespace
) -> float:
    """Prints a row of medians, and returns the best peer's time over rushlight's."""
    # On a CPU a peer's f32 often beats its bf16, and it may use either.
    is_either = (options.device, options.precision) == ("cpu", "bf16")
    precisions = ["f32", "bf16"] if is_either else [options.precision]
    rounds = []
    for _ in range(options.rounds):
        in_library = task in COMPOSED + PREDICTIONS
        times = [
            library.time(task, options.precision, options)
            if in_library
            else time_rushlight(task, options)
        ]
        for peer in peers.values():
            each = [peer.time(task, precision, options) for precision in precisions]
            times.append(min((time for time in each if not math.isnan(time)), default=math.inf))
        rounds.append(times)
    ours, *theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    cells = "".join(f"{time:16.1f}".replace("inf", "  -") for time in [ours, *theirs])
    ratio, gflops = min(theirs) / ours, task.flops() / ours / 1e3
    print(
        f"{task.name:10}{cells}{ratio:8.2f}{gflops:10.0f}{gflops / peak:8.0%}".replace(
            "nan%", "   -"
        ).replace("nan", "  -"),
        flush=True,
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help="workloads, `composed` or `predict`; by default, the workloads that suit the device",
    )
    parser.add_argument("--drawn", type=int, metavar="SEED", help="ten random networks instead")
    parser.add_argument("--members", type=int, default=1, help="of a workload, against JAX's vmap")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    parser.add_argument("--programs", type=Path, default=HERE.parent / "target/release")
    options = parser.parse_args()

    names = options.peers.split(",") if options.members == 1 else ["jax"]
    peers = {name: Peer(name, options) for name in names}
    tasks = [] if options.drawn is None else drawn(options.drawn)
    usual = [] if tasks else WORKLOADS[: -1 if options.device == "cpu" else None]
    for name in options.names or usual:
        tasks += {"composed": COMPOSED, "predict": PREDICTIONS}.get(name) or [
            standard(name, options)
        ]
    library = Peer("library", options)
    for peer in peers.values():
        # Starting one takes the cores for seconds, and nothing may be timed meanwhile.
        peer.time(tasks[0], options.precision, options)
    patient = argparse.Namespace(device=options.device, seconds=1.0)
    peak = Peer("peak", options).time(tasks[0], options.precision, patient)
    print(f"{options.device}, {options.precision}: microseconds a step")
    print(f"the measured peak is {peak:.0f} GFLOP/s")
    columns = "".join(f"{name:>16}" for name in ["rushlight", *peers])
    print(f"{'':10}{columns}{'ratio':>8}{'GFLOP/s':>10}{'of peak':>8}")
    ratios = [compare(task, peers, library, peak, options) for task in tasks]
    print(f"the geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
