"""Rendering of a scene to SVG or PDF with Matplotlib."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from hdsbench.formatting import sanitize_text
from hdsbench.report.scene import FONT_SIZE, Scene

_FOREGROUND, _MUTED = "#1b2230", "#5a6577"
_BLUE, _ORANGE, _GREEN = "#2456d6", "#b45309", "#0b7a55"
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "grid": {"color": "#e6e9ef", "linewidth": 1},
    "axis": {"color": _MUTED, "linewidth": 1},
    "leader": {"color": "#b4bcc9", "linewidth": 0.8},
    "front": {"color": _BLUE, "linewidth": 1.5},
    "bar": {"color": _BLUE, "linewidth": 3},
    "series0": {"color": _BLUE, "linewidth": 2},
    "series1": {"color": _ORANGE, "linewidth": 2, "linestyle": "--"},
    "series2": {"color": _GREEN, "linewidth": 2, "linestyle": ":"},
}
_DOT_STYLES: dict[str, dict[str, Any]] = {
    "strong": {"color": _BLUE, "markersize": 8},
    "plain": {"color": _MUTED, "markerfacecolor": "white", "markersize": 7},
    "faint": {"color": _MUTED, "alpha": 0.4, "markersize": 5},
    "member": {"color": _BLUE, "markersize": 5},
    **{f"series{n}": {"color": c, "markersize": 6} for n, c in enumerate((_BLUE, _ORANGE, _GREEN))},
}
_TEXT_COLORS = {"tick": _MUTED, "plain": _MUTED, "label": _FOREGROUND, "strong": _BLUE}
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
# Keep text editable, embed the TrueType fonts that publishers accept, and write reproducible files.
_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "hdsbench",
}


def render_figure(scene: Scene, paths: Iterable[Path]) -> None:
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((scene.width / 72, scene.height / 72))
        to_figure_fraction = Affine2D().scale(1 / scene.width, -1 / scene.height).translate(0, 1)
        transform = to_figure_fraction + figure.transFigure
        for line in scene.lines:
            xs, ys = zip(*line.points, strict=True)
            figure.add_artist(Line2D(xs, ys, transform=transform, **_LINE_STYLES[line.role]))
        for dot in scene.dots:
            style = _DOT_STYLES[dot.role]
            figure.add_artist(Line2D([dot.x], [dot.y], marker="o", transform=transform, **style))
        for text in scene.texts:
            figure.text(
                text.x,
                text.y,
                sanitize_text(text.text),
                transform=transform,
                color=_TEXT_COLORS[text.role],
                fontsize=FONT_SIZE - 1,  # Matplotlib's font is wider than a browser's.
                ha=_ALIGNMENTS[text.anchor],
                va="center",
                rotation=0 if text.is_horizontal else 90,
                rotation_mode="anchor",
            )
        for path in paths:
            date_key = "Date" if path.suffix == ".svg" else "CreationDate"
            figure.savefig(path, metadata={date_key: None})
