"""Draws `docs/speed.svg` from the table of ratios in `docs/performance.md`."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
SHOWN = {"H100, bf16": "#c2571a", "2 cores, f32": "#8fb3d1", "2 cores, bf16": "#2b5f8a"}


def main() -> None:
    section = (DOCS / "performance.md").read_text().split("### Ratios")[1].split("###")[0]
    lines = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    rows = {name.strip(): [cell.strip() for cell in cells] for name, *cells in lines}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "0"}
    figure, axes = plt.subplots(figsize=(7.5, 3), layout="constrained")
    for offset, (name, colour) in enumerate(SHOWN.items(), -1):
        ratios = {index + offset * 0.28: float(x) for index, x in enumerate(rows[name]) if x}
        bars = axes.bar(list(ratios), list(ratios.values()), 0.26, color=colour, label=name)
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.axhline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set_xticks(range(len(rows[""])), rows[""])
    axes.set_ylabel("times faster than the best peer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=3)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
