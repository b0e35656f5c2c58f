"""What the report's templates draw from, whether they are served or saved."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from app.render import overview
from app.render.contrast import has_something_to_compare, healthy_peer
from app.render.swimlane.figure import Figure
from app.report import Attempt, Lane, Report

MOST_EMBEDDED_LANES = 128
MOST_TABLE_ROWS = 24


def address(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def attempt_of(report: Report, number: int | None = None) -> Attempt | None:
    wanted = report.verdict.attempt if number is None else number
    return next((attempt for attempt in report.attempts if attempt.number == wanted), None)


@dataclass
class ReportView:
    """`home` is the diagnosis's own path. A saved file has none, and so holds every attempt and rank itself."""

    report: Report
    attempts: list[Attempt]
    home: str | None = None
    catalogue: str | None = None

    def link(self, page: str, /, **query: object) -> str | None:
        return address(f"{self.home}/{page}", **query) if self.home else None

    def line_link(self, file: str | None, line: int | None) -> str | None:
        return self.link("log", file=file, line=line) if file else None

    def rank_link(self, attempt: Attempt, rank: int) -> str:
        return address(self.home or "", attempt=attempt.number, rank=rank)

    def compare_link(self) -> str | None:
        """For the first rank that the verdict names, where it and a peer left anything to compare."""
        attempt = attempt_of(self.report)
        if not attempt or not attempt.lanes:
            return None
        lane = attempt.lanes[0]
        if lane.role not in ("culprit", "suspect") or not has_something_to_compare(lane):
            return None
        return self.link("compare", rank=lane.rank) if healthy_peer(attempt, lane) else None

    def swimlane(self, attempt: Attempt) -> dict[str, Any]:
        unfolded = not self.home or len(attempt.lanes) <= MOST_EMBEDDED_LANES
        context = {"attempt": attempt.number, "home": self.home, "yearKnown": self.report.year_known}
        return Figure(attempt, self.report.attempts).outline(unfolded) | context

    def table(self, attempt: Attempt) -> list[Lane]:
        lanes = overview.unusual_first(attempt)
        return lanes if len(lanes) <= MOST_TABLE_ROWS else lanes[: MOST_TABLE_ROWS // 2]
