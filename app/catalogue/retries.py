"""Which causes a retry cannot cure."""

from app.catalogue import ENTRIES
from app.report import Verdict

# These want a setting changed, and may still pass by themselves. A job at its time limit gets further each time.
_MAY_PASS = {
    "first-collective-stall",
    "master-unreachable",
    "network-unreachable",
    "port-in-use",
    "rendezvous-incomplete",
    "stale-store",
    "storage-error",
    "time-limit",
}


def outlasts_a_retry(verdict: Verdict, corrected_cause: str | None) -> bool:
    cause = corrected_cause or verdict.cause
    usual = next((entry.action for entry in ENTRIES if entry.id == cause), None)
    action = verdict.action if cause == verdict.cause else usual
    return action in ("fix-code", "fix-config") and cause not in _MAY_PASS
