"""Ray Train, whose `report` is a barrier. An actor of its own says who has not called it, by global rank."""

from functools import partial

from parsers.facts import Wait
from parsers.pattern import Pattern

_named = partial(Wait, tag="ray-train", operation="Ray Train's barrier")

PATTERNS = [
    Pattern(
        partial(_named, handling="mentioned"),
        ["to join the `"],
        r"to join the `[\w.]+` call: \[(?P<missing>[\d, ]+)\]",
        {"to join the `report` call: [1, 2, 3].": {"missing": (1, 2, 3)}, "The workers have been waiting for 60.02 s for the following ranks to join the `ray.train.report` call: [3].": {"missing": (3,)}},
        numbered=True,
    ),
    Pattern(
        partial(_named, ended="timeout"),
        ["The broadcast operation timed out", "The collective operation timed out", "ranks have not called it"],
        r"The (?:broadcast|collective) operation timed out after [\d.]+ seconds(?:.{0,200}have not joined the collective operation: \[(?P<missing>[\d, ]+)\])?|The following ranks have not called it: \[(?P<missing__2>[\d, ]+)\]",
        {
            "The collective operation timed out after 1800.00 seconds. The following ranks have not joined the collective operation: [2]": {"missing": (2,)},
            "The broadcast operation timed out after 1800.00 seconds. Please make sure": {"missing": ()},
            "The following ranks have not called it: [1, 3]": {"missing": (1, 3)},
        },
        numbered=True,
    ),
]  # fmt: skip
