"""The targets as one SVG: a bar for each, by how many times it is better or worse than wanted."""

import math
from html import escape

from bench.targets import Verdict

_WIDTH, _ROW, _TOP = 1000, 24, 44
_AXIS, _DOUBLING, _DOUBLINGS = 450, 58, 3
_MEASURED, _WANTED, _WORD = 716, 734, 900
_COLOURS = {"met": "#1a7f64", "missed": "#c2410c"}
_GREY = "#6b7280"


def draw(verdicts: list[Verdict]) -> str:
    bottom = _TOP + _ROW * len(verdicts)
    # A white ground, or the text could not be read on a dark page.
    parts = [f'<rect width="{_WIDTH}" height="{bottom + 12}" fill="white"/>']
    for step in range(-_DOUBLINGS, _DOUBLINGS + 1):
        x, colour = _AXIS + step * _DOUBLING, "#e5e7eb" if step else "#111827"
        parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, _TOP - 10, f"{2 ** abs(step)}x" if step else "target", "middle"))
    parts.append(_text(_AXIS - 2 * _DOUBLING, 16, "worse", "middle", _COLOURS["missed"]))
    parts.append(_text(_AXIS + 2 * _DOUBLING, 16, "better", "middle", _COLOURS["met"]))
    parts += [_text(_MEASURED, _TOP - 10, "measured"), _text(_WANTED, _TOP - 10, "wanted", "start")]
    for number, verdict in enumerate(verdicts):
        y, colour = _TOP + _ROW * number, _COLOURS.get(verdict.word, _GREY)
        if verdict.score is not None:
            length = _doublings(verdict, verdict.score) * _DOUBLING
            x, width = _AXIS + min(length, 0), max(abs(length), 3)
            parts.append(
                f'<rect x="{x:.0f}" y="{y + 4}" width="{width:.0f}" height="14" fill="{colour}"/>'
            )
        parts += [
            _text(_AXIS - _DOUBLINGS * _DOUBLING - 12, y + 16, verdict.target.title),
            _text(_MEASURED, y + 16, verdict.measured, colour=colour),
            _text(_WANTED, y + 16, f"{verdict.wanted} {verdict.target.baseline_name}", "start"),
            _text(_WORD, y + 16, verdict.word, "start", colour),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 12}" '
        f'width="{_WIDTH}" font-family="Helvetica, Arial, sans-serif" font-size="13">\n'
        "<title>Each measured figure against its target</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def _doublings(verdict: Verdict, score: float) -> float:
    """Above 0 if the score is better than the bound. The scale ends at eight times."""
    bound, tiny = verdict.target.bound, 1e-9
    doublings = math.log2(max(score, tiny) / max(bound, tiny))
    return max(
        -_DOUBLINGS, min(_DOUBLINGS, doublings if verdict.target.sign == "≥" else -doublings)
    )


def _text(x: int, y: int, text: str, anchor: str = "end", colour: str = "#111827") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
