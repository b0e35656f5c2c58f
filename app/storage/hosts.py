"""The hosts that jobs ran on, and those that keep being blamed."""

import re
from collections import defaultdict
from datetime import timedelta
from typing import Any

from sqlalchemy import func, select

from app.catalogue import ENTRIES
from app.report import Report
from app.storage.diagnoses import unexpired
from app.storage.history import entries, short_name
from app.storage.records import BlamedHost, BlamedHosts, HostFilter
from app.storage.store import Store
from app.storage.tables import DiagnosisRow, HostRow, now

# A mistake in code or settings is no reason to avoid the host on which it showed.
_HOST_AT_FAULT = ("replace-node", "retry", "collect-evidence")
# The names come from logs and are bound for a shell, so anything else is left out, as are addresses.
_NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_HOSTS_SHOWN = 200
_DIAGNOSES_SHOWN = 10


def host_rows(number: int, report: Report) -> list[dict[str, Any]]:
    verdict = report.verdict
    blamed = set(map(short_name, verdict.culprit_hosts)) if verdict.action in _HOST_AT_FAULT else set()
    hosts = set(map(short_name, report.hosts + verdict.culprit_hosts))
    return [{"diagnosis": number, "host": host, "blamed": host in blamed} for host in sorted(hosts)]


def blamed_hosts(store: Store, chosen: HostFilter) -> BlamedHosts:
    recent = DiagnosisRow.created_at >= now() - timedelta(days=chosen.days)
    not_at_fault = [entry.id for entry in ENTRIES if entry.action not in _HOST_AT_FAULT or entry.id == "job-cancelled"]
    is_cleared = func.coalesce(DiagnosisRow.corrected_cause, "").in_(not_at_fault)
    query = select(HostRow.host, HostRow.diagnosis, DiagnosisRow.incident, DiagnosisRow.step).join(DiagnosisRow)
    query = query.where(HostRow.blamed, recent, unexpired(), ~is_cleared).order_by(HostRow.diagnosis.desc())
    # By host, the newest diagnosis of each incident. Where that is not known, the step stands for it.
    blames: dict[str, dict[object, int]] = defaultdict(dict)
    with store.database.read() as session:
        for host, number, incident, step in session.execute(query):
            blames[host].setdefault(incident or step, number)
        shown = [
            BlamedHost(
                host=host,
                times=len(blames[host]),
                diagnoses=entries(session, DiagnosisRow.number.in_([*blames[host].values()][:_DIAGNOSES_SHOWN])),
            )
            for host in sorted(blames, key=lambda host: (-len(blames[host]), host))[:_HOSTS_SHOWN]
        ]
    excluded = [host for host in sorted(blames) if len(blames[host]) >= chosen.at_least and _NODE_NAME.fullmatch(host)]
    return BlamedHosts(hosts=shown, exclude=",".join(excluded))
