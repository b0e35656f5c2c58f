"""What a process was doing, by its frames or else by its last line. The trail is found first; words only name it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from app.report import Phase
from parsers.frames import Frame
from parsers.lines import Line


class _Kind(NamedTuple):
    doing: str
    library: str  # Searched for in `file:function`.
    function: str  # In the name of a function of the user's.
    words: str  # In a line.


PHASES: dict[Phase, _Kind] = {
    "compiling": _Kind(
        "compiling",
        r"_inductor/(?!output_code|utils|runtime/triton_heuristics.py:(?:\w+\.)?run$)|_dynamo/(?:convert_frame|symbolic)|triton/(?:compiler/|runtime/(?:autotuner|build))|cpp_extension|file_baton",
        r"compil|autotune",
        r"compiling|autotun|\bjit\b|building extension|extensions root|emitting ninja|baton release",
    ),
    "downloading": _Kind(
        "downloading",
        r"huggingface_hub/(?:file_download|_snapshot)|torch/hub\.py|datasets/download/|torchvision/datasets/utils",
        r"download",
        r"downloading|download_start|fetching (?:\d+ files|.{0,60}(?:from|http))|acquire lock on"
        r"|\.(?:safetensors|bin|gz|tar|zip): +\d+%",
    ),
    "logging": _Kind(
        "sending logs or files to a service",
        r"\b(?:wandb|mlflow|comet_ml|neptune|clearml|tensorboardX?)/",
        r"upload|^log_(?:artifact|image|media|table)",
        r"wandb|mlflow|uploading|upload_(?:start|beg)|pushing|syncing .{0,60} to"
        r"|logging (?:\w+ ){0,3}(?:to|images|samples)",
    ),
    "restoring": _Kind(
        "loading a checkpoint",
        r"serialization\.py:_?load$|state_dict_loader|load_checkpoint$|from_pretrained$",
        r"load_(?:checkpoint|ckpt|model|weights|snapshot)|^resume|^restore",
        r"(?<![a-z])(?:loading|restoring|resuming)\b.{0,40}(?:checkpoint|ckpt|snapshot|weights|model)",
    ),
    "saving": _Kind(
        "saving a checkpoint",
        r"serialization\.py:_?save$|state_dict_saver|[:._](?:save_(?:checkpoint|model|pretrained|state|file)|push_to_hub)$|(?<!load)[:._]state_dict$",
        r"save(?!_for|_hyper)|(?:write|dump)_(?:checkpoint|ckpt|snapshot)",
        r"(?<![a-z])saving|(?:writing|dumping|storing) .{0,40}(?:checkpoint|ckpt|snapshot|model|shard|weights|state)"
        r"|about to be saved|gathering .{0,30}state",
    ),
    "preparing": _Kind(
        "preparing data",
        r"datasets/(?:arrow_dataset\.py:(?:\w+\.)?_?(?:map|filter)|builder|load)|build_index_mappings|_indices$",
        r"tokeni[sz]|pre_?process|prepare_(?:data|corpus)|build_(?:index|vocab|cache|dataset)|featuri[sz]",
        r"tokeni[sz](?:ing|er on|ation)|pre-?process|(?<![a-z])(?:map|filter)(?: \(num_proc=\d+\))?: +\d+%"
        r"|grouping texts|packing|generating \w+ split|extracting|indexing"
        r"|(?:preparing|building|creating|caching|computing|scanning|converting)\b.{0,50}(?:data|index|indices|features|cache|vocab|corpus|statistics|shards|manifest)",
    ),
    "loading": _Kind(
        "loading data",
        r"torch/utils/data/|datasets/iterable_dataset|webdataset/",
        r"__getitem__|collate|(?:load|read|fetch|next|get|open|decode)_(?:next_)?(?:batch|sample|shard|data|image|record|example|item|clip|video)",
        r"(?<![a-z])(?:loading|reading|fetching|opening|waiting for)\b.{0,30}(?:data|batch|shard|sample|loader)",
    ),
    "generating": _Kind(
        "generating",
        r"transformers/generation/",
        r"generate|rollout",
        r"(?<![a-z])(?:generating|sampling)(?![a-z])",
    ),
    "evaluating": _Kind(
        "evaluating",
        r"evaluation_loop|[:.](?:evaluate|validation_step|test_step)$",
        r"^(?!.*train)(?:.*_)?(?:eval(?:uate|uation)?|val(?:id|idate|idation)?|test)(?:_|$)",
        r"(?<![a-z])(?:evaluat(?:e|ing|ion)|validat(?:e|ing|ion)|testing|sanity check|scoring|(?:running|starting"
        r"|begin\w*) (?:\w+ )?(?:eval|val|test)|(?:eval|val|valid|dev|test)(?=[:_ ]+(?:start|beg|\d+%|\[?\d+/))|eval$)",
    ),
    "epoch-end": _Kind("ending an epoch", r"epoch_end$|on_advance_end$", r"epoch_end|end_of_epoch", r"end of epoch"),
    "exiting": _Kind(
        "exiting", r":(?:destroy_process_group|_shutdown|_exit_function)$", r"^clean_?up$|teardown", r"(?!)"
    ),
    "training": _Kind(
        "training", r"autograd/.*backward$|torch/optim/|training_step$", r"^train(?:ing)?_step$", r"(?!)"
    ),
    "starting": _Kind("starting", r":init_process_group$|parallel/distributed\.py:.*__init__$", r"(?!)", r"(?!)"),
}
_CLAUSE = re.compile(r"[,;] |\. |(?=\b(?:starting|now)\b)")
_DONE = re.compile(
    r"(?<![a-z])(?<!be )(?:done|finished|complete|saved|wrote|written|stored|loaded|ready|took|uploaded|compiled"
    r"|downloaded"
    r"|built|succe|skipping|skipped)"
)
_RESULT = re.compile(r"(?:loss|acc\w*|score|ppl|f1|map|bleu|wer|iou|top.?\d)\W{1,4}\d*\.\d")


def phase_in(frames: Sequence[Frame]) -> tuple[Phase, int]:
    """By the innermost frame that says, and that frame's depth."""
    for depth, frame in enumerate(frames):
        for phase, kind in PHASES.items():
            is_named = frame.owner == "user" and re.search(kind.function, frame.function.rpartition(".")[2].lower())
            if is_named or (frame.owner != "user" and re.search(kind.library, f"{frame.file}:{frame.function}")):
                return phase, depth
    return "", 0


def phase_of(line: Line) -> Phase | None:
    """Empty if it says that something has ended, and None if it says neither."""
    text = line.body[:400].lower()
    if (line.round and line.round.is_last) or "error resolved" in text:
        return ""
    for clause in [text] if line.round else reversed(_CLAUSE.split(text)):
        if not line.round and (_DONE.search(clause) or _RESULT.search(clause)):
            return ""
        if phase := next((phase for phase, kind in PHASES.items() if re.search(kind.words, clause)), None):
            return phase
    return None
