"""Draws the two throughput tables as bars."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

OURS, DURABLE, UNSYNCED = "#1f6fb2", "#7d8590", "#d0d4d9"
LEGEND = {
    OURS: "mailwright (syncs each send)",
    DURABLE: "syncs each send",
    UNSYNCED: "a power cut can lose a send",
}


def draw(path, contenders, panels):
    """`panels` has a title for each table of rates by contender's name."""
    figure = Figure(figsize=(9, 3.8), layout="constrained", facecolor="white")
    names = [contender.name for contender in contenders]
    colors = [
        OURS if each.store else DURABLE if each.syncs.startswith("each send") else UNSYNCED
        for each in contenders
    ]
    [row] = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, (title, rates) in zip(row, panels.items(), strict=True):
        bars = axes.barh(names, [rates[name] for name in names], color=colors)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_xticks([])
        axes.margins(x=0.18)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    row[0].invert_yaxis()
    keys = [Patch(color=color, label=label) for color, label in LEGEND.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "queues"}):
        figure.savefig(path, metadata={"Date": None})
