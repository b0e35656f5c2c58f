"""A job's logs as people really have them: exported, pasted, wrapped, or among a project's files."""

import csv
import io
import json
import re
from datetime import UTC, datetime

from parsers.stamps import parse_stamp

PROJECT = {
    "train.py": 'import torch\n\nworld_size = 64\nprint("Training complete")\n',
    "code/run": '#!/bin/bash\nfor i in 1 2; do\n  echo "step $i loss 2.0"\ndone\n',
    "job.sbatch": "#SBATCH --nodes=9\ntorchrun --nproc_per_node=8 --nnodes=9 train.py\necho Done\n",
    "README.md": "If you see\n\n```\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n```\nlower the batch size.\n",
    "ideas.txt": "I think that last week's run died of this:\n\nRuntimeError: CUDA error: device-side assert triggered\n\nBut that was on the old data.\nWe should check it again.\n",
    ".hydra/config.yaml": "world_size: 16\nmessage: Training finished\n",
    "config.json": json.dumps({"world_size": 32, "status": "Training finished"}, indent=2),
    "metrics.csv": "time,step,loss\n1,900,0.5\n2,901,0.4\n3,902,0.3\n",
}
QUESTION = "Is this a bug in NCCL? I have ruled out CUDA out of memory, and my last run said Training complete."
SCRIPT = 'import torch\n\nfor step in range(9):\n    train(step)\nprint("Training complete")'
POSTS = {
    "issue": lambda log: f"### What happens\n\nIt stops at step 900.\n\n```python\n{SCRIPT}\n```\n\n```bash\n{log}```\n\n{QUESTION}\n",
    "unfenced": lambda log: f"Hi all, my job fails.\n\n{SCRIPT}\n\nThis is what it prints:\n{log}\n{QUESTION}\n\nThanks\n",
    "indented": lambda log: f"Hello, I get this:\n\n{margined(log, '    ')}\n{QUESTION}\n",
    "chat": lambda log: f"anyone seen this? ```{log.rstrip()}```\n{QUESTION}\n",
    "quoted twice": lambda log: f"I get this:\n```\n{log}```\n\nkim replied\n\n> > ```\n{margined(log, '> > ')}> > ```\n\nSame here.\n",
}  # fmt: skip


def margined(log, margin):
    return re.sub(r"(?ms)^(?=.)", margin, log)


def wrapped(log, width, at_spaces=False):
    """As `tmux capture-pane` gives it, or as `fold -s` does."""
    if at_spaces:
        rows = (
            re.findall(f".{{1,{width}}}$|.{{0,{width - 1}}} |.{{{width}}}", line) or [""] for line in log.split("\n")
        )
    else:
        rows = (
            [row.rstrip() for row in re.findall(f"(?:.\ufe0f?){{1,{width}}}", line)] or [""] for line in log.split("\n")
        )
    return "\n".join(row for own in rows for row in own)


def _times(lines):
    found = (re.search(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d|[IWE]\d{3,4} \d\d:\d\d:\d\d", line[:130]) for line in lines)
    stamps = [match and parse_stamp(match[0]) for match in found]
    year = next((stamp.year for stamp in stamps if stamp and stamp.year), 2026)
    return [stamp and stamp.in_year(year) for stamp in stamps]


def timed(log, source="trainer-0", beside=""):
    """A shipper stamps each line as it comes: here with the latest time that this log, or those beside it, shows."""
    lines = log.removesuffix("\n").split("\n")
    times = _times([*lines, *beside.split("\n")])
    now = next(filter(None, times), 1773478200)
    for number, (line, time) in enumerate(zip(lines, times, strict=False)):
        now = max(now, time or 0)
        yield now * 10**9 + number // 3 * 10**6, source, line


def iso(nanoseconds):
    return datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC).isoformat(timespec="microseconds")


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def table(heading, rows):
    file = io.StringIO()
    csv.writer(file).writerows([heading, *rows])
    return file.getvalue()


def loki(records):
    pods = dict.fromkeys(pod for _, pod, _ in records)
    streams = [{"stream": {"pod": pod}, "values": [[str(t), text] for t, p, text in records[::-1] if p == pod]} for pod in pods]  # fmt: skip
    return json.dumps({"status": "success", "data": {"result": streams, "stats": {"lines": len(records)}}})


def otlp(records):
    def batch(time, pod, text):
        resource = {"attributes": [{"key": "k8s.pod.name", "value": {"stringValue": pod}}]}
        record = {"timeUnixNano": str(time), "severityNumber": 9, "body": {"stringValue": text}}
        return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"scope": {}, "logRecords": [record]}]}]}

    return json_lines(batch(*record) for record in records)


EXPORTS = {
    "Loki": loki,
    "OTLP": otlp,
    "Grafana": lambda rs: json.dumps([{"line": text, "timestamp": str(t), "fields": {"pod": pod}} for t, pod, text in rs[::-1]], indent=2),
    "CloudWatch, from Fluent Bit": lambda rs: json.dumps({"events": [{"logStreamName": "fluent", "timestamp": t // 10**6, "ingestionTime": 1, "message": json.dumps({"log": text + "\n", "stream": "stderr", "kubernetes": {"pod_name": pod}})} for t, pod, text in rs]}),
    "CloudWatch Insights": lambda rs: json.dumps({"results": [[{"field": "@timestamp", "value": iso(t)[:23].replace("T", " ")}, {"field": "@message", "value": text}, {"field": "@logStream", "value": pod}] for t, pod, text in rs[::-1]], "status": "Complete"}),
    "Elasticsearch": lambda rs: json.dumps({"took": 3, "hits": {"hits": [{"_id": str(n), "_source": {"@timestamp": iso(t), "message": text, "log": {"offset": n}, "kubernetes": {"pod": {"name": pod}}}, "sort": [t]} for n, (t, pod, text) in enumerate(rs)]}}, indent=1),
    "Kibana": lambda rs: table(["@timestamp", "kubernetes.pod.name", "message"], ([f"{datetime.fromisoformat(iso(t)):%b %d, %Y @ %H:%M:%S.%f}"[:-3], pod, text] for t, pod, text in rs[::-1])),
    "Google": lambda rs: json.dumps([{"insertId": str(n), "resource": {"labels": {"pod_name": pod}}, "timestamp": iso(t), **({"textPayload": text} if n % 2 else {"jsonPayload": {"message": text}})} for n, (t, pod, text) in enumerate(rs[::-1])], indent=2),
    "Datadog": lambda rs: json.dumps({"data": [{"type": "log", "attributes": {"message": text, "timestamp": iso(t), "tags": ["env:prod", f"pod_name:{pod}"]}} for t, pod, text in rs[::-1]]}),
    "Splunk": lambda rs: json_lines({"preview": False, "offset": n, "result": {"_raw": text, "_time": f"{iso(t)[:23].replace('T', ' ')} UTC", "host": pod}} for n, (t, pod, text) in enumerate(rs[::-1])),
    "journalctl": lambda rs: json_lines({"__REALTIME_TIMESTAMP": str(t // 1000), "_HOSTNAME": pod, "PRIORITY": "6", "MESSAGE": text if text.isprintable() else list(text.encode())} for t, pod, text in rs),
    "Azure": lambda rs: table(["TimeGenerated [UTC]", "PodName", "LogMessage"], ([f"{datetime.fromisoformat(iso(t)):%m/%d/%Y, %I:%M:%S.%f %p}", pod, text] for t, pod, text in rs[::-1])),
    "an unknown store": lambda rs: json_lines({"ts": t / 1e9, "zeile": text, "level": "info", "host": pod} for t, pod, text in rs),
}  # fmt: skip
