"""Times `rushlight inspect`, which reads a table into features, beside polars on the same file."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl


def mixed(rows: int) -> pl.DataFrame:
    """Of each ten columns, one has whole numbers, one words, and the rest numbers of 4 decimals."""
    draw = np.random.default_rng(0)
    kinds = {
        0: lambda: draw.choice(["red", "green", "blue"], rows),
        1: lambda: draw.integers(0, 1000, rows),
    }

    def decimals() -> np.ndarray:
        return draw.normal(0, 10, rows).round(4)

    return pl.DataFrame({f"c{index}": kinds.get(index % 10, decimals)() for index in range(50)})


def write_files(folder: Path, rows: int) -> None:
    table = mixed(rows)
    table.write_csv(folder / "mixed.csv")
    table.head(rows // 10).write_csv(folder / "tenth.csv")
    table.write_csv(folder / "quoted.csv", quote_style="always")
    table.write_parquet(folder / "mixed.parquet")
    pl.DataFrame(np.random.default_rng(0).normal(size=(rows, 50))).write_csv(folder / "long.csv")


def time_rushlight(program: Path, path: Path) -> float:
    start = time.perf_counter()
    subprocess.run([program, "inspect", path], check=True, capture_output=True)
    return time.perf_counter() - start


def time_polars(path: Path) -> float:
    start = time.perf_counter()
    (pl.read_parquet if path.suffix == ".parquet" else pl.read_csv)(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--programs", type=Path, default=Path(__file__).parents[1] / "target/release"
    )
    options = parser.parse_args()
    print(f"{'seconds':16}{'MB':>8}{'rushlight':>12}{'polars':>12}{'times as long':>16}")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), options.rows)
        os.sync()
        for path in sorted(Path(folder).iterdir()):
            rounds = [
                (time_rushlight(options.programs / "rushlight", path), time_polars(path))
                for _ in range(options.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            size = path.stat().st_size / 1e6
            print(f"{path.name:16}{size:8.0f}{ours:12.2f}{theirs:12.2f}{ours / theirs:16.2f}")


if __name__ == "__main__":
    main()
