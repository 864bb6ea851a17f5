"""index.html: everything in one file that works offline."""

import base64
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2

from jobtide.tools.report.scale import Scale, amount
from jobtide.tools.report.tally import Spread, Tally

# The drawing area of a user's panel, in its pixels.
_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 4, 176, 124


def local_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))


def _panels(spreads: Sequence[Spread]) -> dict[str, Any]:
    """Each user's runtimes as SVG paths, all on one scale."""
    scale = Scale.covering(spreads)

    def x(seconds: float) -> int:
        return round(_LEFT + _WIDTH * scale.share(seconds))

    def y(seconds: float) -> int:
        return round(_TOP + _HEIGHT * (1 - scale.share(seconds)))

    def path(strokes: set[str]) -> str:
        # Marks that fall on one pixel are drawn once.
        return "".join(sorted(strokes))

    panels = []
    for user, grouped in groupby(spreads, key=lambda each: each.user):
        group = [(x(each.requested_seconds), each) for each in grouped]
        jobs = sum(each.jobs for _, each in group)
        panels.append(
            {
                "user": user,
                "jobs": jobs,
                "percent": 100
                * sum(s.jobs * s.median / s.requested_seconds for _, s in group)
                / jobs,
                "whiskers": path({f"M{at} {y(each.low)}V{y(each.high)}" for at, each in group}),
                "medians": path({f"M{at} {y(each.median)}h0" for at, each in group}),
                "outliers": path({f"M{at} {y(o)}h0" for at, each in group for o in each.outliers}),
            }
        )
    ticks = [(x(seconds), y(seconds), label) for seconds, label in scale.ticks(4)]
    return {"panels": panels, "ticks": ticks, "area": (_LEFT, _TOP, _WIDTH, _HEIGHT)}


def render(
    tally: Tally, summary: dict[str, Any], spreads: Sequence[Spread], plots: dict[str, bytes]
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"amount": amount, "count": "{:,}".format, "when": local_time}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    images = {name: base64.b64encode(png).decode() for name, png in plots.items()}
    return template.render(tally=tally, s=summary, images=images, **_panels(spreads))
