"""Finds the lines in which a script says that it begins to save a checkpoint, or has saved one."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from parsers.facts import Mark
from parsers.lines import Line

_LONGEST_LINE = 700
_EXTENSIONS = r"\.(?:pth?|ckpt|safetensors|distcp|pth\.tar|msgpack|nemo)\b"
_WEIGHTS = re.compile(rf"{_EXTENSIONS}$|model\S*\.bin$")
_NOT_WEIGHTS = re.compile(r"\.(?:py|json|ya?ml|png|jpe?g|pdf|svg|csv|txt|log|html|patch|md|npy|onnx)$")
_PATH = re.compile(
    r"(?<![\w~.=+@%-])[\w~.=+@%-]{0,200}(?:/[\w.=+@%-]+)+/?|(?<![\w.=+-])\w[\w.=+-]{0,200}\.[a-z]{2,11}\b"
    r"|\b[a-z_]{0,40}(?:checkpoint|ckpt|model|step|snapshot)[_-]?\d+\b"
)
_KEY = re.compile(r"^(?:path|file|dir|ckpt|checkpoint|to)\w*=")
_STEP = re.compile(
    r"(?<![a-z])(?<!every )(?:steps?|iter(?:ation)?|itr|updates?)\"?[ :=]+(\d[\d,]{0,11})(?![\d.]\d)"
    r"|@ (\d{1,12}) updates"
)
_EPOCH = re.compile(r"\bepoch:? (\d{1,6})\b|\b(\d{1,6}) epochs?\b")
_FOLDER = re.compile(r" to (?!disk|storage|file|s3|hub)([\w-]+)\W*$")
_SHARD = re.compile(r"(\d+)-of-(\d+)")

_MAY_SAVE = re.compile(rf"sav|wrote|writ|stor|dump|persist|checkpoint|ckpt|{_EXTENSIONS}")
_CHECKPOINT = re.compile(r"checkpoint|ckpt|snapshot|model|weights|\bstate\b|(?:step|epoch|iter)[_-]?\d+/?$")
_DONE = re.compile(
    r"(?<![a-z])(?<!be )(?:saved|wrote|written|stored|dumped|persisted|checkpointed|ready now|finished|done|complete"
    r"|took"
    r"|succe|ok\b)"
)
_BEGUN = re.compile(
    r"(?<![a-z])(?:saving|writing|storing|dumping|persisting|exporting|to be saved)(?![a-z])|_(?:start|beg)"
    r"|(?<![.:/])\bsave\b(?![.:]\w|\])|checkpointing(?: (?:the|model|state|to|at|step|epoch)\b|\.\.\.)"
)
_DELETED = re.compile(r"(?<![a-z])(?<!not )(?<!be )(?:delet(?:ed|ing)|remov(?:ed|ing)|prun(?:ed|ing))(?![a-z])")
_TAGS = {
    "async-save": re.compile(r"async|background|schedul|queue"),
    "export": re.compile(r"export|preview|\bema\b|merged|onnx"),
    "best": re.compile(r"\bbest (?:checkpoint|model)\b"),
}
# Plans, failures, loads, and what is saved beside a checkpoint.
_OTHER_TALK = re.compile(
    r"(?<![a-z])(?:will|would|must|not|no|cannot|if|every|skip\w*|fail\w*|error|unable|disabl\w+|enabl\w+|(?:re|up|down)?load\w*"
    r"|read\w*(?! now)(?<!ready)|open\w*|resum\w+|restor\w+|delet\w+|remov\w+|activation|gradient|config\w*"
    r"|tokenizer|summary|card|plot"
    r"|figure|predictions?|memory|before|after save\w*|evaluating|using|found)(?![a-z])"
    r"|n't|\bsave['\"]? ?[=:] ?(?:true|false|none|\d+,?$)|\w+warning|--save"
)
_SETTING = re.compile(r"\w +\.{4,} ?\S|^[\s│├└─|-]*['\"]?\w*_\w*['\"]?(?: ?[:=]|  )[^=:]*$")
_ASIDE = re.compile(r"\(or [^)]*\)")


def saves(lines: Sequence[Line]) -> Iterator[Mark]:
    may_save: dict[str, bool] = {}
    for line in lines:
        if line.kind != "script":
            continue
        if line.template not in may_save:
            may_save[line.template] = bool(_MAY_SAVE.search(line.body[:_LONGEST_LINE].lower()))
        if may_save[line.template] and (mark := _save(line)):
            yield mark


def _save(line: Line) -> Mark | None:
    text = line.body[:_LONGEST_LINE]
    if _SETTING.search(text):
        return None
    name = _name_in(text)
    words = _ASIDE.sub("", text.replace(name, " ") if name else text).lower()
    is_weights = _WEIGHTS.search(name) and not re.search("cache|data|feat|token|embed", text)
    is_done, is_begun, is_deleted = _DONE.search(words), _BEGUN.search(words), _DELETED.search(words)
    is_checkpoint = (is_done or is_begun or is_deleted) and _CHECKPOINT.search(f"{words} {name.lower()}")
    if _NOT_WEIGHTS.search(name) or not (is_weights or is_checkpoint) or (_OTHER_TALK.search(words) and not is_deleted):
        return None
    shard, step, epoch = _SHARD.search(name), _STEP.search(words), _EPOCH.search(words)
    is_open = (is_begun and not is_done) or (shard and shard[1] != shard[2])
    kind: Literal["saving", "saved", "deleted"] = "deleted" if is_deleted else "saving" if is_open else "saved"
    start = line.text.find(name, line.body_start)
    return Mark(
        line=line,
        highlight=(start, start + len(name)),
        kind=kind,
        is_vague=not (is_done or is_begun),  # It names a file of weights, in words of its own.
        tag=next((tag for tag, wording in _TAGS.items() if wording.search(words)), ""),
        details={"epoch": epoch[1] or epoch[2]} if epoch else {},
        path=name,
        step=int((step[1] or step[2]).replace(",", "")) if step else None,
    )


def _name_in(text: str) -> str:
    named = [path for path in _PATH.finditer(text) if _is_a_name(path[0])]
    if "{" in text and re.search(r"\w\{\w+\}", text):  # A pattern that is still to be filled in.
        return ""
    path = next((path for path in named if _WEIGHTS.search(path[0])), None)
    path = path or next((path for path in named if "/" in path[0]), None)
    if path is None:
        # Any other dotted name is a logger's, unless it is that of what was saved instead.
        bare = (each[0] for each in named if "." not in each[0] or _NOT_WEIGHTS.search(each[0]))
        return next(bare, "") or "".join(_FOLDER.findall(text))
    has_own_name = named[0] is not path and 0 < path.start() - named[0].end() <= len(" -> ")
    return _KEY.sub("", text[named[0].start() if has_own_name else path.start() : path.end()].rstrip("."))


def _is_a_name(text: str) -> bool:
    """Neither a fraction, a date, a rate nor the logger's source file."""
    return bool(re.search("[a-zA-Z]", text)) and not re.search(
        r"^[\d.]*\w{0,8}/(?:s|sec|it|step)$|\.py$|^\w+=[\d/]+$", text
    )
