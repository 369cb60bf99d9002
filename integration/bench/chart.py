"""The benchmark's bars, as SVG."""

_COLOURS = {"prepared": "#1a7f37", "handoff": "#6fbf83", "script": "#8c959f", "floor": "#54aeff", "fwd": "#8c959f"}
_LABELS = {
    "prepared": "handoff, prepared",
    "handoff": "handoff, to safe_to_close",
    "script": "script, to the first request",
    "fwd": "fwd, to the first request",
    "floor": "the agent alone",
}
_LEFT, _LENGTH, _BAR = 130, 380, 18


def svg(bars: dict[str, dict[str, float]]) -> str:
    longest = max(seconds for pair in bars.values() for seconds in pair.values())
    shapes, y = [], 14
    for case, pair in bars.items():
        shapes.append(f'<text x="{_LEFT - 10}" y="{y + _BAR + 4}" text-anchor="end">{case}</text>')
        for name, seconds in pair.items():
            length = seconds / longest * _LENGTH
            shapes.append(
                f'<rect x="{_LEFT}" y="{y}" width="{length:.0f}" height="{_BAR - 2}" fill="{_COLOURS[name]}"/>'
            )
            shapes.append(f'<text x="{_LEFT + length + 6:.0f}" y="{y + 12}">{seconds:.1f} s  {_LABELS[name]}</text>')
            y += _BAR
        y += 14
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{y}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
