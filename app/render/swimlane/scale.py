"""A scale of a few linear pieces, so that hours of training leave room for a failure that took seconds."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Scale:
    """Maps `values[i]` to `places[i]`, and linearly in between."""

    values: list[float]
    places: list[float]

    def __call__(self, value: float) -> float:
        index = bisect_right(self.values, value)
        if index in (0, len(self.values)):
            return self.places[0 if index == 0 else -1]
        share = (value - self.values[index - 1]) / (self.values[index] - self.values[index - 1])
        return self.places[index - 1] + share * (self.places[index] - self.places[index - 1])


class Joint(NamedTuple):
    """A value, and how much of its piece may lie to its left."""

    value: float
    least: float
    most: float


def fit_scale(low: float, high: float, joints: Sequence[Joint], left: float, right: float) -> Scale:
    """Each joint in turn bends the piece that it falls in, but only if its own share would be out of bounds."""
    if high <= low:
        return Scale([low], [right])
    values, places, is_bent = [low, high], [left, right], [True, True]
    for value, least, most in joints:
        if low < value < high and value not in values:
            at = bisect_right(values, value)
            share = (value - values[at - 1]) / (values[at] - values[at - 1])
            values.insert(at, value)
            places.insert(at, places[at - 1] + min(max(share, least), most) * (places[at] - places[at - 1]))
            is_bent.insert(at, not least <= share <= most)
    kept = [at for at in range(len(values)) if is_bent[at] or sum(is_bent) > 2]
    return Scale([values[at] for at in kept], [places[at] for at in kept])
