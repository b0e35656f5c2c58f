"""Ranks, counts and durations as a person would write them."""

import time
from collections.abc import Iterable, Sequence
from itertools import groupby


def rank_ranges(ranks: Iterable[int], most: int | None = 8) -> str:
    """`0–36, 38–63`, cut short after `most` ranges."""
    ordered = sorted(set(ranks))
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    shown = [f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:most]]
    left = sum(map(len, runs[len(shown) :]))
    return ", ".join(shown) + (f" and {left:,} more" if left else "")


def name_ranks(ranks: Iterable[int]) -> str:
    """`rank 3`, `ranks 1 and 3`, `ranks 0–6`, or `500 ranks` where the list would be long."""
    ordered = sorted(set(ranks))
    if len(ordered) == 1:
        return f"rank {ordered[0]}"
    ranges = rank_ranges(ordered, most=5).split(", ")
    return counted(len(ordered), "rank") if ranges[-1].endswith("more") else f"ranks {listed(ranges, most=10)}"


def listed(items: Sequence[str], most: int = 4) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def duration(seconds: float) -> str:
    if 0 < seconds < 0.95:
        return f"{seconds:.1g} seconds"
    if seconds < 119.5:
        return counted(round(seconds), "second")
    if seconds < 2 * 3600:
        return counted(round(seconds / 60), "minute")
    return f"{seconds / 3600:.1f} hours" if seconds < 48 * 3600 else counted(round(seconds / 86400), "day")


def seconds(count: float) -> str:
    """More exactly than `duration`, for a step's time."""
    return f"{count:.2g} s" if count < 10 else f"{count:,.0f} s"


def clock_time(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(seconds))


def day_and_time(seconds: float, with_year: bool) -> str:
    """`7 April 2026 05:26`. Logs that give no day have their times in 1970."""
    moment = time.gmtime(seconds)
    day = f"{moment.tm_mday} {time.strftime('%B %Y' if with_year else '%B', moment)} " if moment.tm_year > 1970 else ""
    return day + time.strftime("%H:%M", moment)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def shortened(text: str, most: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def code(text: str) -> str:
    """Log text inside a sentence, where a backtick of its own would end the span."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
