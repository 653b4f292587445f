"""Geometric primitives of a figure, which the page styles with CSS and Matplotlib renders.

Coordinates are pixels from the top left. A shape's `role` names its style.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, product
from typing import Literal, NamedTuple

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]

FONT_SIZE = 12
CHARACTER_WIDTH = 6.6


class Line(NamedTuple):
    points: Sequence[Point]
    role: str


class Dot(NamedTuple):
    x: float
    y: float
    role: str
    tooltip: str = ""


class Text(NamedTuple):
    """A text element. `y` is its vertical centre."""

    x: float
    y: float
    text: str
    role: str = "tick"
    anchor: Anchor = "middle"
    is_horizontal: bool = True


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def intersects(self, other: "Box") -> bool:
        overlaps_horizontally = self.left < other.right and other.left < self.right
        return overlaps_horizontally and self.top < other.bottom and other.top < self.bottom


@dataclass
class Scene:
    title: str
    caption: str
    width: int = 460
    height: int = 320
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def add_labels(self, labels: Iterable[tuple[Point, str, str]], bounds: Box) -> None:
        """Add each (point, text, role) at the nearest free position. Omit it if there is none."""
        occupied = [Box(dot.x - 4, dot.y - 4, dot.x + 4, dot.y + 4) for dot in self.dots]
        for line in (line for line in self.lines if line.role == "front"):
            for (x, y), (end_x, end_y) in pairwise(line.points):
                occupied.append(Box(min(x, end_x), min(y, end_y), max(x, end_x), max(y, end_y)))
        for (x, y), full_text, role in labels:
            text = truncate_middle(full_text)
            width = CHARACTER_WIDTH * len(text) + 5
            for shift, side in product((0, -9, 9, -21, 21, -33, 33, -45, 45, -57, 57), (1, -1)):
                anchor_x = x + side * (7 if abs(shift) < 12 else 14)
                left = min(anchor_x, anchor_x + side * width)
                box = Box(left, y + shift - 6, left + width, y + shift + 6)
                is_inside = bounds.left <= box.left and box.right <= bounds.right
                is_inside &= bounds.top <= box.top and box.bottom <= bounds.bottom
                if is_inside and not any(map(box.intersects, occupied)):
                    occupied.append(box)
                    anchor: Anchor = "start" if side > 0 else "end"
                    self.texts.append(Text(anchor_x, y + shift, text, role, anchor))
                    if abs(shift) > 12:
                        self.lines.append(Line([(x, y), (anchor_x - side, y + shift)], "leader"))
                    break


def truncate_middle(text: str, max_length: int = 26) -> str:
    """Keep both ends of `text`, because the labels of a model's variants differ at the end."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2 - 1]}…{text[-max_length // 2 :]}"


def space_labels(positions: Sequence[float], min_gap: float, max_position: float) -> list[float]:
    """Shift ascending `positions` so that they are `min_gap` apart and at most `max_position`."""
    shifted = list(accumulate(positions, lambda previous, x: max(x, previous + min_gap)))
    return [
        min(position, max_position - min_gap * (len(shifted) - 1 - index))
        for index, position in enumerate(shifted)
    ]


class Scale:
    """Maps the range of `values`, extended by `padding`, to the pixels from `start` to `end`."""

    def __init__(
        self,
        values: Sequence[float],
        start: float,
        end: float,
        is_log: bool = False,
        padding: float = 0.07,
    ) -> None:
        self._start, self._end, self._is_log = start, end, is_log
        low, high = map(self._transform_value, (min(values), max(values)))
        margin = padding * (high - low) if high > low else 0.5
        self._low, self._high = low - margin, high + margin

    def _transform_value(self, value: float) -> float:
        return math.log10(value) if self._is_log else value

    def __call__(self, value: float) -> float:
        fraction = (self._transform_value(value) - self._low) / (self._high - self._low)
        return self._start + fraction * (self._end - self._start)

    @property
    def ticks(self) -> list[float]:
        low, high = self._low, self._high
        if self._is_log and high - low > 0.7:
            powers = range(math.floor(low), math.ceil(high) + 1)
            multiples = (1, 2, 5) if high - low < 2.4 else (1,)
            ticks = [multiple * 10.0**power for power in powers for multiple in multiples]
            return [tick for tick in ticks if low <= math.log10(tick) <= high]
        low, high = (10**low, 10**high) if self._is_log else (low, high)
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(m * unit for m in (1, 2, 5, 10) if (high - low) / (m * unit) <= 6.001)
        return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


class Axes:
    """Draws labelled axes and grid lines into `scene`. A call maps data values to pixels.

    `x_axis` and `y_axis` each consist of a label and the values that the axis must cover.
    """

    def __init__(
        self,
        scene: Scene,
        x_axis: tuple[str, Sequence[float]],
        y_axis: tuple[str, Sequence[float]],
        log_x: bool = False,
        top: float = 8,
        padding: float = 0.07,
    ) -> None:
        (x_label, x_values), (y_label, y_values) = x_axis, y_axis
        self.box = box = Box(54, top, scene.width - 10, scene.height - 42)
        self.x = Scale(x_values, box.left, box.right, log_x, padding)
        self.y = Scale(y_values, box.bottom, box.top, padding=padding)
        for tick in self.x.ticks:
            x = self.x(tick)
            scene.lines.append(Line([(x, top), (x, box.bottom)], "grid"))
            scene.texts.append(Text(x, box.bottom + 12, f"{tick:,g}"))
        for tick in self.y.ticks:
            y = self.y(tick)
            scene.lines.append(Line([(box.left, y), (box.right, y)], "grid"))
            scene.texts.append(Text(box.left - 6, y, f"{tick:,g}", anchor="end"))
        corner = (box.left, box.bottom)
        scene.lines.append(Line([(box.left, top), corner, (box.right, box.bottom)], "axis"))
        scene.texts.append(Text((box.left + box.right) / 2, box.bottom + 31, x_label, "label"))
        scene.texts.append(Text(9, (top + box.bottom) / 2, y_label, "label", is_horizontal=False))

    def __call__(self, x: float, y: float) -> Point:
        return self.x(x), self.y(y)
