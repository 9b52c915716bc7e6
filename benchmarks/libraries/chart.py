"""Draws the results of run.py by library. It needs matplotlib.

python benchmarks/libraries/chart.py FOLDER docs/real-models.svg
"""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path

from matplotlib import pyplot
from population import PACKAGES, QUICK
from results import Result

from report import EXPORTERS, is_repaired, is_right, load

COLOURS = {"right untouched": "#c9ced6", "repaired": "#1f77b4", "left": "#d9541e"}


def fate(result: Result) -> str:
    return "right untouched" if is_right(result, "before") else "repaired" if is_repaired(result) else "left"


def main(folder: Path, picture: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.6), sharex=True, sharey=True, layout="constrained")
    for panel, (exporter, title) in zip(panels, EXPORTERS.items(), strict=True):
        results = load(folder, exporter, lambda member: member.library != QUICK)
        counts = Counter((name.partition("/")[0], fate(result)) for name, result in results.items())
        starts = [0] * len(PACKAGES)
        for label, colour in COLOURS.items():
            widths = [counts[library, label] for library in PACKAGES]
            panel.barh(list(PACKAGES), widths, left=starts, color=colour, label=label)
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
        panel.set(title=f"{title}, {len(results)} architectures", xlabel="architectures")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[1].legend(frameon=False, loc="lower right")
    figure.savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
