"""Times `rushlight train` under `mpirun` against one process, for members and for a lone model."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
# The rows and columns of random data, and the flags.
JOBS = {
    "members": (16_384, 54, "--members 6 --hidden 256,256,256 --batch 256 --epochs 25"),
    "medium-x4": (16_384, 1024, "--hidden 1024,1024,1024 --batch 2048 --epochs 10 --validation 0"),
    "medium": (16_384, 1024, "--hidden 1024,1024,1024 --batch 512 --epochs 5 --validation 0"),
    "mnist": (16_384, 784, "--hidden 256,128 --batch 128 --epochs 40 --validation 0"),
}


def measure(command: list[str]) -> tuple[float, float]:
    """The microseconds of a step, and the seconds of the whole command."""
    start = time.perf_counter()
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    batch = int(command[command.index("--batch") + 1])
    return 1e6 * batch / summary["rows_per_second"], time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--ranks", type=int, nargs="+", default=[2])
    parser.add_argument("--flags", default="--device cpu --threads 1", help="more for `train`")
    parser.add_argument("--mpirun", default="mpirun", help="with any flags of its own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rushlight", default=str(HERE.parent / "target/release/rushlight"))
    options = parser.parse_args()
    counts = [1, *options.ranks]
    launchers = [[*options.mpirun.split(), "-n", str(n)] if n > 1 else [] for n in counts]

    print(f"{'job':12}{'ranks':>6}{'us/step':>12}{'gain':>7}{'whole, s':>12}{'gain':>7}")
    for name in options.jobs:
        (rows, columns, flags), draw = JOBS[name], np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as folder:
            data = f"{folder}/data.npz"
            x = draw.standard_normal((rows, columns), np.float32)
            np.savez(data, x=x, y=draw.integers(0, 10, rows))
            train = [options.rushlight, "train", data, "--out", f"{folder}/run", "--force"]
            train += ["--json", *flags.split(), *options.flags.split()]
            rounds = [[measure(each + train) for each in launchers] for _ in range(options.rounds)]
        times = [
            [statistics.median(values) for values in zip(*runs, strict=True)]
            for runs in zip(*rounds, strict=True)
        ]
        for count, (step, whole) in zip(counts, times, strict=True):
            gains = times[0][0] / step, times[0][1] / whole
            print(f"{name:12}{count:6}{step:12.1f}{gains[0]:7.2f}{whole:12.2f}{gains[1]:7.2f}")


if __name__ == "__main__":
    main()
