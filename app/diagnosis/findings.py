"""A finding in the report's terms."""

import re

from app import report
from app.catalogue.entry import Cite, Variant
from app.catalogue.phrases import ranks_of
from app.diagnosis.explanation import Finding
from app.job.run import Run

_LONGEST_EVIDENCE = 700
_CONTEXT = 250
_RECORD = re.compile(r"\[(record \d+|cell \d+)\] (?:\d{4}-\S{18}(?:Z|[+-][\d:]{5}) )?")


def reported(finding: Finding, run: Run) -> report.Finding:
    cause, wording, comparison = finding.cause, finding.wording, finding.wording.comparison
    return report.Finding(
        id=finding.entry.id,
        title=finding.entry.title,
        role=cause.role,
        ranks=ranks_of(cause.culprits or cause.node.processes),
        hosts=list(cause.node.hosts),
        attempt=run.number,
        summary=wording.summary,
        detail=wording.detail,
        sign=wording.sign,
        why_not_cause="" if cause.role == "cause" else wording.why_not_cause or "It follows from the cause above.",
        remedies=[f"{advice.text} `{advice.command}`" if advice.command else advice.text for advice in wording.advice],
        advice=wording.advice,
        evidence=[evidence_of(cited, run) for cited in wording.evidence],
        comparison=comparison
        and report.Comparison(
            kind=comparison.kind, title=comparison.title, camps=[_camp(v, run) for v in comparison.variants]
        ),
        wait_chain=wording.wait_chain,
    )


def _camp(variant: Variant, run: Run) -> report.Camp:
    return report.Camp(
        label=variant.label,
        ranks=ranks_of(variant.processes),
        count=len(set(variant.processes)),
        odd=variant.odd,
        frames=list(map(str, variant.frames)),
        evidence=variant.evidence and evidence_of(variant.evidence, run),
    )


def evidence_of(cited: Cite, run: Run) -> report.Evidence:
    """A long line is cut down to the stretch around its highlight."""
    text, (start, end) = cited.line.text, cited.highlight
    while end > start > 0 and text[start - 1].isalnum():
        start -= 1
    while start < end < len(text) and text[end - 1].isalnum() and text[end].isalnum():
        end += 1
    record = _RECORD.match(text)
    cut = max(start - _CONTEXT, 0) if end > _LONGEST_EVIDENCE else 0
    cut = max(cut, record.end()) if record else cut
    text = text[cut : cut + _LONGEST_EVIDENCE]
    worker = run.worker_of(cited.line)
    return report.Evidence(
        file=cited.line.file,
        line=cited.line.number,
        record=record[1] if record else "",
        text=text,
        note=cited.note or (f"From {worker.name}" if worker else ""),
        rank=worker.rank if worker else None,
        highlights=[(max(start - cut, 0), min(end - cut, len(text)))] if end > max(start, cut) else [],
        similar=cited.similar,
    )
