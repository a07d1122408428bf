"""The shapes that `chart.svg` serializes, and text measurement for their layout."""

from dataclasses import dataclass, field
from typing import Literal
from unicodedata import east_asian_width

from driftline.reporting.terminal.buffer import escape_control_characters

type ChartColor = Literal["surface", "shade", "border", "foreground", "muted", "accent", "warn", "deploy"]


@dataclass(frozen=True)
class TextShape:
    """`rotated` text reads from bottom to top."""

    x: float
    y: float
    text: str
    size: float = 12
    color: ChartColor = "muted"
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False
    rotated: bool = False
    kind = "text"


@dataclass(frozen=True)
class PathShape:
    path_data: str
    color: ChartColor
    width: float = 0
    filled: bool = False
    dashes: str = ""
    opacity: float = 1
    kind = "path"


@dataclass(frozen=True)
class TooltipArea:
    """An invisible region with a tooltip and an optional link."""

    path_data: str
    title: str
    link: str | None = None
    kind = "area"


type Shape = TextShape | PathShape | TooltipArea


@dataclass
class Drawing:
    """A chart that is laid out from top to bottom. `height` is the y coordinate of the next element."""

    title: str
    width: int
    height: float = 0
    shapes: list[Shape] = field(default_factory=list)

    def add_shapes(self, *shapes: Shape) -> None:
        self.shapes += shapes

    def add_paragraph(self, template: TextShape, max_line_count: int = 3) -> None:
        """Append `template.text`, wrapped, with side margins of `template.x` and a top margin of `template.y`."""
        self.height += template.y
        for line in wrap_text(
            template.text, self.width - 2 * template.x, template.size * (1.08 if template.bold else 1), max_line_count
        ):
            self.height += template.size * 1.4
            self.add_shapes(TextShape(template.x, self.height, line, template.size, template.color, bold=template.bold))


def format_rectangle_path(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:.1f} {y:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z"


def format_line_path(x: float, y: float, to_x: float, to_y: float) -> str:
    return f"M{x:.1f} {y:.1f}L{to_x:.1f} {to_y:.1f}"


def _estimate_em_width(character: str) -> float:
    if character in " ijlft.,:;'!|()/-":
        return 0.33
    if character in "mwMW@%…→" or east_asian_width(character) in "WF":
        return 1.02
    return 0.58 if character.isascii() and not character.isupper() else 0.78


def estimate_text_width(text: str, size: float) -> float:
    """Return an upper estimate of the width in pixels, because the reader's system selects the font."""
    return size * sum(map(_estimate_em_width, text))


def wrap_text(text: str, width: float, size: float, max_line_count: int) -> list[str]:
    """Wrap `text` to `width`, splitting a word only if it is wider than a line. Excess lines become an ellipsis."""
    remaining = " ".join(escape_control_characters(text).split())
    lines: list[str] = []
    while remaining and len(lines) < max_line_count:
        end, used_width = 0, 0.0
        while end < len(remaining) and (used_width := used_width + size * _estimate_em_width(remaining[end])) <= width:
            end += 1
        if end < len(remaining) and len(lines) == max_line_count - 1:
            return [*lines, remaining[: max(0, end - 4)].rstrip() + "…"]
        if end < len(remaining) and (space_index := remaining.rfind(" ", 0, end + 1)) > 0:
            next_word = remaining[space_index + 1 :].partition(" ")[0]
            end = space_index if estimate_text_width(next_word, size) <= width else end
        lines.append(remaining[:end])
        remaining = remaining[end:].lstrip()
    return lines
