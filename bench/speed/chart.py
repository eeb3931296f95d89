"""Draws the figures as one chart."""

from pathlib import Path

from matplotlib.figure import Figure

_PANELS = {
    "event_us": "CPU for a streamed event, \u00b5s",
    "cpu_400kb_ms": "CPU for a 400 KB request, ms",
    "first_token_ms": "Time to the first token, ms",
    "idle_mb": "Idle memory, MB",
}


def draw(figures: dict[str, dict[str, float]], path: Path) -> None:
    chart = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (key, title) in zip(chart.subplots(2, 2).flat, _PANELS.items(), strict=True):
        values = {name: found[key] for name, found in figures.items() if key in found}
        colours = ["#d9480f" if name == "loopbreak" else "#adb5bd" for name in values]
        bars = axes.barh(list(values), list(values.values()), color=colours)
        axes.bar_label(bars, fmt=lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}", padding=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    chart.savefig(path, dpi=110)
