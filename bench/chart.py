"""Draws docs/performance.svg from the table of peers in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
NAMES = ["partwise", "DuckDB", "Polars", "ClickHouse"]
PANEL_WIDTH, PANEL_HEIGHT, BAR_ROOM = 380, 124, 220


def panel(place: int, title: str, seconds: list[float]) -> str:
    """Each panel has its own scale."""
    shapes = [f'<text y="14" font-weight="bold">{title}</text>']
    for at, (name, took) in enumerate(zip(NAMES, seconds, strict=True)):
        top, width, colour = 24 + 22 * at, BAR_ROOM * took / max(seconds), "#a8b1bb" if at else "#1f6feb"
        shapes.append(f'<text y="{top + 13}">{name}</text>')
        shapes.append(f'<rect x="80" y="{top}" width="{width:.1f}" height="17" fill="{colour}"/>')
        shapes.append(f'<text x="{86 + width:.1f}" y="{top + 13}">{took:.2f} s</text>')
    corner = f"{16 + place % 2 * PANEL_WIDTH} {12 + place // 2 * PANEL_HEIGHT}"
    return "\n".join([f'<g transform="translate({corner})">', *shapes, "</g>"])


def main() -> None:
    pattern = r"^\| `([\w-]+)` \|" + r" ([\d.]+) s, \d+ MiB \|" * len(NAMES) + r" (\S+) \|"
    rows = re.findall(pattern, (DOCS / "performance.md").read_text(), re.MULTILINE)
    panels = [
        panel(place, f"{name}: {lead} the fastest peer", [float(took) for took in seconds])
        for place, (name, *seconds, lead) in enumerate(rows)
    ]
    size = f'width="{2 * PANEL_WIDTH}" height="{(len(rows) + 1) // 2 * PANEL_HEIGHT + 16}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    (DOCS / "performance.svg").write_text("\n".join([opening, f'<rect {size} fill="#fff"/>', *panels, "</svg>\n"]))


if __name__ == "__main__":
    main()
