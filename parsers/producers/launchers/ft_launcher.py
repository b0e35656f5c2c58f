"""NVIDIA's ft_launcher. Each rank has a monitor, and the first whose timer runs out kills its rank."""

from functools import partial

from parsers.pattern import Pattern
from parsers.producers.detectors import JOB, killing

PATTERNS = [
    Pattern(
        partial(killing, JOB),
        ["heartbeat. Waited", "has been open for", "Was out of section for"],
        r"(?:Did not get (?:initial|subsequent) heartbeat\. Waited|Section '.{1,80}' has been open for|Was out of section for) (?P<seconds>\d{1,9}(?:\.\d+)?) seconds",
        {
            "[RankMonitorServer:2] Did not get subsequent heartbeat. Waited 184.50 seconds.": {"seconds": 184.5},
            "[RankMonServer77@n1:2] Section 'step' has been open for 120.31 seconds. Timeout is 120.00 seconds.": {},
            "[Cycle 0] Was out of section for 90.10 seconds. Timeout is 90.00 seconds.": {},
        },
    ),
]  # fmt: skip
