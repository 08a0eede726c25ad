"""Total times as a bar chart in SVG."""

LABELS, BARS, ROW = 110, 440, 26


def chart(totals: dict[str, dict[str, float]]) -> str:
    """`totals` has the seconds by suite and by engine."""
    marks, y = [], 0
    for suite, seconds in totals.items():
        y += ROW
        marks.append(f'<text x="10" y="{y}" font-weight="bold">{suite}, total seconds</text>')
        for engine, total in seconds.items():
            y += ROW
            width = round(BARS * total / max(seconds.values()))
            colour = "#1f77b4" if engine == "etl" else "#b8bec6"
            marks += [
                f'<text x="10" y="{y}">{engine}</text>',
                f'<rect x="{LABELS}" y="{y - 15}" width="{width}" height="20" fill="{colour}"/>',
                f'<text x="{LABELS + width + 6}" y="{y}">{total:.2f}</text>',
            ]
        y += ROW // 2
    size = f'width="{LABELS + BARS + 70}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *marks, "</svg>\n"])
