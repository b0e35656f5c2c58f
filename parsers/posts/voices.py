"""Who wrote a line of a post: a program, a person, or a person for a program to run."""

import re
from collections.abc import Sequence

# Only a program begins a line so.
PRINTED = re.compile(
    r"\s*(?:\[(?:rank|default)\d|\[?[IWEF]\d{3,4} \d|\[[IWEF] \w+\.cpp|\[?\d{4}[-/]\d\d[-/]\d\d"
    r"|\[?\d\d:\d\d:\d\d[.,\] ]|\d{1,6}: "
    r"|\[\d+,\d+\]<|\[pod/|\(\w.{0,60}pid=\d|\S{0,80} ?[\w.-]+:\d+:\d+ \[\d+\] |NCCL version \d|Traceback \(most"
    r"|File \".{1,400}\", line \d"
    r"|(?:[\w.]+\.)?[A-Z]\w*(?:Error|Exception|Warning)(?::|$)|\[?(?:INFO|WARNING|ERROR|DEBUG)\b"
    r"|(?:srun|slurmstepd|wandb): |frame #\d"
    r"|(?:Current t|T)hread (?:0x|\d)|Process \d+: |terminate called|what\(\): |[=*-]{40}|.{0,80}\d%\|"
    r"|\[ *\d+\.\d{6}\] |[{│╭╰]"
    r"|Initializing distributed: |LOCAL_RANK: |\S{1,400}\.py:\d+: )"
)
_FIGURES = re.compile(r"(?i)\w ?[=:|] ?[\d\[]|\d/\d|\b(?:step|iter\w*|epoch|loss|rank) \d")
_PERSON = re.compile(
    r"(?<![\w/.-])(?:I(?:'m|'ve|'d|'ll)?|i(?:'m|'ve)) (?:[a-z]{2,}|a )|^\W*i [a-z]{2}|\b(?:[Mm]y|[Oo]ur) [a-z]{2}"
    r"|[a-z`\"')]\?+\s*$"
    r"|(?i:^[*_ ]*(?:(?:hi|hey|dear)\b|hello(?! from| world)\b|(?:edit|update|ps)[*_]*:)"
    r"|\b(?:thanks|thank you|any(?:one|body| ideas?| help)|same (?:here|issue|problem))\b)"
)
_FURNITURE = re.compile(
    r"\s*(?:#{2,6} [^#]*$|h\d\. |[^\W\d]+(?: [^\W\d]+){1,3},$|\*\*\S.*\*\*|[-*] +[`A-Za-z\[]|\d\. +[`A-Za-z]|@\w"
    r"|</?(?:details|summary|pre|code|p|br|!--)"
    r"|\[/?(?:quote|code)|\+1|-{3,8}$"
    r"|(?:From|To|Subject|Sent|Cc): )|.{0,80}(?:\b(?:commented|replied|wrote|said)\b.{0,40}$|\d ?\w+ ago\b"
    r"|\d:\d\d [AP]M\]?$|\d Likes?$)"
)
_SENTENCE = re.compile(r"(?:[A-Za-z][a-z']*[,.]? +){5}|^[A-Za-z]+ \w+.*:\s*$|^[A-Z][a-z']* [a-z]+ [a-z]+ [^=:|]*[.!]$")
_PROMPT = r"\s*(?:(?:\([\w.-]+\) )?(?:\[?[\w.-]+@[\w.-]+[: ][^$#]{0,120})?[$%] |\S+@\S+# |\+ |!)"
LAUNCH = re.compile(
    rf"(?:{_PROMPT})?\s*(?:[A-Z_]+=\S* +)*(?:torchrun|python3?(?:\.\d+)?|deepspeed|accelerate launch|mpirun|srun"
    rf"|sbatch|horovodrun|vllm serve)"
    r" +(?:-|\S+\.(?:py|sh)\b|\S+$)"
)
_CODE = re.compile(
    r"\s*(?:import [\w.]+|from [\w.]+ import |(?:def|class) \w+.*[:(,]$"
    r"|(?:if|elif|else|for|while|with|try|except|finally)\b.*(?::|; *(?:do|then))$"
    r"|(?:return|raise|assert|export|module|source|conda|pip|cd|echo|set) \S|(?:done|fi)$|#(?:!|SBATCH)|@\w"
    r"|[\w.]+\(.*[)(,]$|[\w.\[\], ]+ [+-]?= \S|[A-Z_]+=\S+$|--\w|[)\]}],?$)"
)
_CODE_LANGUAGES = ("python", "py", "python3", "yaml", "yml", "json", "toml", "ini", "dockerfile", "diff", "cpp", "c")


def is_a_persons(line: str) -> bool:
    """In words or marks that no library uses."""
    return not PRINTED.match(line) and bool(_PERSON.search(line, 0, 2000) or _FURNITURE.match(line))


def may_be_prose(line: str) -> bool:
    """Libraries print sentences too, below a line that only they would."""
    return is_a_persons(line) or (not PRINTED.match(line) and bool(_SENTENCE.search(line, 0, 400)))


def looks_printed(line: str) -> bool:
    return bool(PRINTED.match(line) or (_FIGURES.search(line, 0, 400) and not may_be_prose(line)))


def is_code(lines: Sequence[str], language: str = "") -> bool:
    """People mark tracebacks as Python, and logs as bash."""
    said = [line for line in lines if line.strip() and not re.match(r"\s*#(?: |$)", line)]
    if any(PRINTED.match(line) and not line.lstrip().startswith("{") for line in said):
        return False
    share = sum(bool(_CODE.match(line[:400]) or LAUNCH.match(line[:400])) for line in said) / max(len(said), 1)
    is_marked = language.lower() in _CODE_LANGUAGES
    return share > 0.5 or (is_marked and (share > 0.2 or not language.startswith("py")))
