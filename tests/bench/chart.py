"""One bar for each workload: its ratio to the peer that does best there."""

import itertools

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .harness import BOUND

COLOURS = {"faster": "#2a7f62", "faster, but short of its goal": "#d99a2b", "slower": "#b5443c"}


def ratio_of(figure):
    return float(figure.ratio.removesuffix("x"))


def colour_of(figure):
    faster, short, slower = COLOURS.values()
    if ratio_of(figure) < 1:
        return slower
    return short if "missed" in figure.goal else faster


def draw(figures, path):
    timed = (f for f in figures if f.peer not in ("", BOUND) and f.ours.endswith("s"))
    bars = [min(group, key=ratio_of) for _, group in itertools.groupby(timed, lambda f: f.workload)]
    if not bars:
        return
    picture = Figure(figsize=(10, 1.2 + 0.26 * len(bars)), layout="constrained")
    axes = picture.add_subplot(xscale="log", xlim=(0.25, 2000), ylim=(len(bars) - 0.4, -0.6))
    for place, bar in enumerate(bars):
        axes.barh(place, ratio_of(bar) - 1, 0.7, left=1, color=colour_of(bar))
        goal = float(bar.goal.partition("x")[0] or 0)
        if goal:
            axes.plot(goal, place, "k|")
        end = 1.1 * max(1, ratio_of(bar), goal)
        axes.text(end, place, f"{bar.ratio} {bar.peer}", va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [bar.workload for bar in bars], fontsize=8)
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
    keys.append(Line2D([], [], color="black", marker="|", linestyle="", label="goal"))
    picture.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        picture.savefig(path, metadata={"Date": None, "Creator": None})
