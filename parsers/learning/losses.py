"""Finds a loss that went NaN under a name that no pattern knows."""

import re
from collections.abc import Iterator, Sequence

from parsers.facts import Error
from parsers.learning import hints
from parsers.lines import Line, Loop

_METRIC = re.compile(r"(?<![\w:.,])(?:\d+\.\d+(?![\w.]|/s)|(?P<nan>(?i:nan)\b))")


def lost_metrics(lines: Sequence[Line]) -> Iterator[Error]:
    """A round's first metric is its loss, if it began as a number."""
    began_finite: dict[Loop, bool] = {}
    for line in lines:
        if (
            line.round
            and line.round.loop.gives_step
            and (line.round.loop not in began_finite or "nan" in line.text.lower())
        ):
            metric = _METRIC.search(line.text, line.body_start)
            is_nan = bool(metric and metric["nan"])
            if (
                began_finite.setdefault(line.round.loop, not is_nan)
                and metric
                and is_nan
                and not hints.LOSS.search(line.text)
            ):
                yield Error(
                    line=line, highlight=metric.span(), tag="loss-nan", handling="mentioned", threatens="results"
                )
