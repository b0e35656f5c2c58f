"""The culprit's own lines of code, where the upload has the file that its frame names."""

import re
from collections.abc import Mapping

from app import report
from app.analysis import Analysis
from app.analysis.trails import Trails
from parsers.frames import user_frame
from parsers.secrets import mask_lines, mask_text

_LINES_AROUND = 3
_LONGEST_LINE = 200


def source_excerpt(analysis: Analysis, sources: Mapping[str, bytes]) -> report.SourceExcerpt | None:
    trails = Trails(analysis.run, analysis.states, analysis.verdict).own if sources else []
    thread = next((trail.threads[0] for trail in trails[:1] if trail.threads), None)
    frame = thread and user_frame(thread.frames)
    if not (thread and frame and (name := _file_of(frame.file, sources))):
        return None
    lines = mask_lines(sources[name] + b"\n")[0].decode(errors="replace").replace("\r\n", "\n").split("\n")
    if not (0 < frame.line <= len(lines) and lines[frame.line - 1].strip()):
        return None
    # The file may have been edited since the job ran.
    shown = thread.lines[thread.frames.index(frame) :][:1]
    quoted = analysis.run.line_below(shown[0]) if shown and ", in " in shown[0].text else None
    function = re.escape(frame.function.rpartition(".")[2])
    is_inside = frame.function.startswith("<") or re.search(rf"\bdef {function}\b", "\n".join(lines[: frame.line]))
    if not is_inside or (quoted and not quoted.text.endswith(lines[frame.line - 1].strip())):
        return None
    first = max(frame.line - _LINES_AROUND, 1)
    around = "\n".join(line[:_LONGEST_LINE] for line in lines[first - 1 : frame.line + _LINES_AROUND]).rstrip()
    return report.SourceExcerpt(file=mask_text(name)[0], line=frame.line, first_line=first, lines=around.split("\n"))


def _file_of(path: str, sources: Mapping[str, bytes]) -> str | None:
    """The one whose path ends most like the frame's, unless different files do so equally."""
    endings = ["/".join(path.split("/")[-count:]) for count in range(1, 9)]
    likeness = {name: sum(f"/{name}".endswith(f"/{ending}") for ending in endings) for name in sources}
    most = max(likeness.values())
    best = [name for name in sources if likeness[name] == most > 0]
    return best[0] if len({sources[name] for name in best}) == 1 else None
