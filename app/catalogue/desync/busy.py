"""Signs of what kept a rank from its peers: work that only it did, or something outside that it waited for."""

from math import ceil

from app.catalogue.advice import catch_the_stacks, fix, learn, workaround
from app.catalogue.clues import Case, Clues
from app.catalogue.signs import Sign
from app.report import Advice
from app.wording import duration
from parsers.frames import has_role

_OFFLINE = "export WANDB_MODE=offline"
_SPAWN = 'DataLoader(…, multiprocessing_context="spawn")'
_WARM_UP = fix(
    "Warm the compiled model up on every rank before training, and end that with a barrier.",
    "model(example).sum().backward(); dist.barrier()",
)
_KEEP_THE_CACHE = fix(
    "Keep the compiler's cache from job to job, on each node's own disk. No NCCL setting will help.",
    "export TORCHINDUCTOR_CACHE_DIR=/local/inductor TRITON_CACHE_DIR=/local/triton",
)
_DOWNLOAD_FIRST = fix(
    "Download the model and the data before the job starts, and have the job use only that copy.",
    "export HF_HUB_OFFLINE=1",
)
_TIMEOUT = "dist.init_process_group(timeout=timedelta(hours={hours}))"
_TIMEOUTS = {
    "HCCL": "export HCCL_EXEC_TIMEOUT={seconds}",
    "Horovod": "export HOROVOD_STALL_SHUTDOWN_TIME_SECONDS={seconds}",
    "Lightning": "DDPStrategy(timeout=timedelta(hours={hours}))",
    "Trainer": "TrainingArguments(ddp_timeout={seconds})",
    "Accelerate": "Accelerator(kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(hours={hours}))])",
    "Megatron": "--distributed-timeout-minutes {minutes}",
    "DeepSpeed": "deepspeed.init_distributed(timeout=timedelta(hours={hours}))",
}
DELETE_THE_LOCK = fix(
    "With no build running, delete the `lock` file in the extension's build folder. Running it again never helps.",
    'find "${TORCH_EXTENSIONS_DIR:-$HOME/.cache/torch_extensions}" -name lock -delete',
)


def _nobody_builds(clues: Clues) -> bool:
    return not any(has_role(other.trail.frames, "build") for other in clues.others)


def _stands_still(clues: Clues) -> bool:
    return not clues.trail.moved


def longer_timeout(case: Case) -> list[Advice]:
    """Only for work that was seen to advance."""
    moving = next((clues for clues in case.own if clues.trail.moved and not clues.trail.is_waiting), None)
    if moving is None or moving.phase == "saving":  # That sign has its own.
        return []
    last = moving.trail.moved[-1].round
    needed = last.elapsed * last.total / last.count if last and last.elapsed and last.total else None
    hours = ceil(1.5 * needed / 3600) if needed else 2
    setting = next((line for name, line in _TIMEOUTS.items() if moving.uses(name)), _TIMEOUT)
    needs = f", and needs about {duration(needed)} in all" if needed else ""
    text = f"That work was advancing{needs}, so a longer timeout would also get past it."
    return [workaround(text, setting.format(hours=hours, minutes=60 * hours, seconds=3600 * hours))]


_SYNC_LATER = fix("Run wandb offline, and send the run afterwards with `wandb sync`.", _OFFLINE)
WAITS = [
    Sign(
        shows="wandb asks for a login",
        line=r"wandb: (?:Enter your choice|Paste an API key)",
        phase="logging",
        why="{Who} {was} waiting for someone to answer wandb's login prompt",
        fix=fix("Give the job a `WANDB_API_KEY`, or run wandb offline, so that it asks nothing.", _OFFLINE),
        action="fix-config",
    ),
    Sign(
        shows="wandb retries its connection",
        line=r"Network error.{0,80}entering retry loop|Waiting for (?:W&B process|wandb\.init)",
        phase="logging",
        why="{Who} {was} waiting for wandb to reach its server{after}",
        fix=_SYNC_LATER,
        action="fix-config",
    ),
    Sign(
        shows="A stack inside wandb",
        frame=r"\bwandb/",
        phase="logging",
        why="{Who} {was} waiting for wandb{at}",
        fix=_SYNC_LATER,
        action="fix-config",
    ),
    Sign(
        shows="A prompt or a debugger waits for input",
        line=r"\(Pdb\)|\bipdb>|\[[yY]/[nN]\]\W*$",
        why="{Who} {was} waiting for an answer from the keyboard",
        fix=fix("Remove the breakpoint, or give the answer in the code: a job has no keyboard."),
    ),
    Sign(
        shows="A stack that waits for an extension's build lock",
        frame=r"file_baton\.py:.*wait",
        when=_nobody_builds,
        phase="compiling",
        why="{Who} {was} waiting for an extension's build lock, which a killed build leaves behind",
        fix=DELETE_THE_LOCK,
        action="fix-config",
    ),
    Sign(
        shows="The Hugging Face cache reports a lock that it cannot get",
        line=r"waiting to acquire lock on (?P<lock>\S+\.lock)",
        phase="downloading",
        why="{Who} {was} waiting for the lock on a download",
        fix=_DOWNLOAD_FIRST,
        then=[fix("If no process holds the lock, remove it. Running the job again does not.", "rm {lock}")],
        action="fix-config",
    ),
    Sign(
        shows="A stack that waits for a file lock in a download",
        frame=r"filelock/",
        during=["downloading"],
        why="{Who} {was} waiting for the lock on a download{at}",
        fix=_DOWNLOAD_FIRST,
        then=[fix("If no process holds the `.lock` file in the cache, remove it.")],
        action="fix-config",
    ),
    Sign(
        shows="A stack that waits for another file lock",
        frame=r"filelock/",
        why="{Who} {was} waiting for a file lock{at}",
        fix=fix("Find who holds the lock that {inner} asks for, and remove the file if nobody does.", "lslocks"),
    ),
    Sign(
        shows="A loader's worker waits for a lock",
        frame=r"\A.*(?:acquire|_lock|[:.]lock|threading\.py:.*(?:__enter__|wait)).*\n(?:.*\n)*.*_utils/fetch\.py",
        phase="loading",
        why="{Who} {was} waiting for a batch from a loader worker that is stuck on a lock in {inner}, "
        "probably one that it inherited when it was forked",
        fix=fix("Start the loader's workers by spawning, so that they inherit no held lock.", _SPAWN),
    ),
    Sign(
        shows="A loader that waits, and its worker's stack",
        frame=r"_try_get_data",
        when=lambda clues: len(clues.threads) > 1 and _stands_still(clues),
        phase="loading",
        why="{Who} {was} waiting for a batch{after}, from a loader worker that stood in {inner}",
        fix=learn(
            "Look at what the loader's worker waits for in {inner}. "
            "If it is a lock, the fork inherited that, so spawn the workers; if a read, give that a time limit.",
            _SPAWN,
        ),
    ),
    Sign(
        shows="A loader that waits for its workers",
        frame=r"_try_get_data|dataloader\.py:.*_get_data",
        when=_stands_still,
        phase="loading",
        why="{Who} {was} waiting for a batch from its loader's workers{after}",
        fix=learn(
            "Run it once with `num_workers=0`. If it stalls again, the stack shows the sample or storage at fault; "
            'if not, a forked worker had inherited a lock, so use `multiprocessing_context="spawn"`.'
        ),
        then=[workaround("Turn the next such hang into an error.", "DataLoader(…, timeout=300)")],
    ),
]

WORK = [
    Sign(
        shows="Building an extension",
        frame=r":_?run_ninja",
        phase="compiling",
        why="{Who} {was} still building an extension{at}",
        fix=fix("Build the extension once before the job, and keep its `TORCH_EXTENSIONS_DIR`."),
    ),
    Sign(
        shows="Compiling or autotuning",
        during=["compiling"],
        why="{Who} {was} still compiling kernels{after}",
        fix=_WARM_UP,
        then=[_KEEP_THE_CACHE],
    ),
    Sign(
        shows="Autotuning by a process that gives no rank, before any step",
        anywhere=r"^(?:SingleProcess )?AUTOTUNE ",
        when=lambda clues: not (clues.run.work.rounds or clues.phase),
        phase="compiling",
        why="The job was still autotuning kernels, which takes each rank its own time",
        fix=_WARM_UP,
        then=[_KEEP_THE_CACHE],
    ),
    Sign(
        shows="Downloading",
        during=["downloading"],
        why="{Who} {was} still downloading{at}{progress}",
        fix=fix("Download it before the job starts, to storage that every node sees."),
    ),
    Sign(
        shows="Tokenizing or otherwise preparing data",
        during=["preparing"],
        why="{Who} {was} still preparing the data{at}{progress}",
        fix=fix(
            "Tokenize or preprocess the data once before the job, in a run of its own, and have the job only load "
            "the result."
        ),
        then=[fix("Or stream it, and prepare each batch as it is read.")],
    ),
    Sign(
        shows="A save that is slow, and advances",
        during=["saving"],
        when=lambda clues: clues.trail.moved,
        why="{Who} {was} still saving a checkpoint{after}, slowly but with progress",
        fix=fix(
            "Have the others wait for the save in a Gloo group of its own, with a longer timeout.",
            'saving = dist.new_group(backend="gloo", timeout=timedelta(hours=2)); dist.barrier(group=saving)',
        ),
        then=[fix("Or shorten the wait: have every rank write its own shard, in the background.", "dcp.async_save(…)")],
    ),
    Sign(
        shows="A save that was begun, and never ended",
        during=["saving"],
        why="{Who} began to save a checkpoint{after}, and did not come back from that",
        fix=fix(
            "Check that the storage for checkpoints takes writes from {host}: "
            "a full or hung file system blocks a save without an error.",
            "df -h {saved_in} && time touch {saved_in}/probe",
        ),
        then=[fix("If it is only slow, save to a local disk or in the background.", "dcp.async_save(…)")],
    ),
    Sign(
        shows="An upload, or a call to a tracker",
        during=["logging"],
        why="{Who} {was} waiting on an upload or a logging service{after}{at}",
        fix=fix("Move the upload to a background thread with a time limit, so that training never waits for it."),
    ),
    Sign(
        shows="A stack that waits on the network",
        frame=r"\A.*(?:\b(?:socket|ssl)\.py|http/client|urllib3/|botocore/)",
        why="{Who} {was} waiting for an answer over the network{after}, in {inner}",
        fix=fix("Give the request in {inner} a timeout and a retry: a socket that has none waits for ever."),
    ),
    Sign(
        shows="Scoring an evaluation that has been run",
        during=["evaluating"],
        when=lambda clues: clues.is_alone and any(ln.round and ln.round.is_last for ln in clues.trail.lines[-3:-1]),
        why="{Who} {was} still working out an evaluation's result{after} while the others waited",
        fix=fix("Have {who} write the predictions out, and score them in a process that training does not wait for."),
    ),
    Sign(
        shows="Evaluating, while the others wait",
        during=["evaluating"],
        when=lambda clues: clues.is_alone,
        why="{Who} {was} still evaluating{after} while the others waited{progress}",
        fix=fix(
            "Evaluate on every rank, each on its own share of the data, and reduce the metric.",
            "DataLoader(val_set, sampler=DistributedSampler(val_set, shuffle=False))",
        ),
        fixes={
            "Lightning": fix("Move that evaluation into `validation_step`, which Lightning runs on every rank."),
            "Trainer": fix("Evaluate through `trainer.evaluate()` on every rank, which shares the data out."),
            "Accelerate": fix(
                "Evaluate on every rank, with a prepared loader, and gather the results.",
                "accelerator.gather_for_metrics(predictions)",
            ),
        },
    ),
    Sign(
        shows="Generating, while the others wait",
        during=["generating"],
        when=lambda clues: clues.is_alone,
        why="{Who} {was} still generating{after} while the others waited",
        fix=fix("Share the generation out over all ranks, or do it in a job of its own from a checkpoint."),
    ),
    Sign(
        shows="Loading a checkpoint",
        during=["restoring"],
        why="{Who} {was} still loading a checkpoint{at}",
        fix=fix("Copy the checkpoint to each node's own disk before the job, and load it from there."),
    ),
    Sign(
        shows="Reading data",
        during=["loading"],
        why="{Who} {was} still loading data{after}{at}",
        fix=learn(
            "Run it again from just before that step, with the same seed. "
            "If it stalls at the same batch, that sample is at fault; if not, suspect the storage as {host} sees it."
        ),
        then=[catch_the_stacks()],
    ),
    Sign(
        shows="Any other loop of its own, still advancing",
        when=lambda clues: clues.trail.moved and clues.is_alone,
        why="{Who} {was} still in a loop of its own{after} while the others waited: {line}",
        fix=fix("Share that work out over all ranks, or move it out of the job."),
    ),
    Sign(
        shows="A stack that waits for a child process",
        frame=r"\A(?:.*\n){0,2}.*\bsubprocess\.py",
        why="{Who} {was} waiting for a child process{after}{at}",
        fix=fix("Give the command that {inner} runs a `timeout=`, or run it outside the training loop."),
    ),
    Sign(
        shows="A stack that waits for a lock, a queue or a thread",
        frame=r"\A.*(?:threading|queues?|synchronize|futures/_base)\.py",
        why="{Who} {was} waiting for a lock, a queue or another thread{after}{at}",
        fix=fix("Find why the other side of the wait{at} never answers: a thread that has died leaves it so for ever."),
    ),
]

# These say where it was, and leave the advice to the entry.
WHEREABOUTS = [
    Sign(shows="", when=lambda clues: clues.phase not in ("", "training"), why="{Who} {was} {doing}{after}{at}"),
    Sign(
        shows="Its stack did not move while `ranklane run` looked",
        when=lambda clues: clues.frame and clues.run.facts.tagged("stood-still") and not clues.trail.is_waiting,
        why="{Who} stood still{at}{after}, outside any collective",
        fix=fix("Find out what {inner} waits for, and give that a time limit, so that it fails with an error."),
    ),
    Sign(
        shows="",
        when=lambda clues: clues.frame and clues.others and not clues.trail.is_waiting,
        why="{Who} stood{at}{after}, outside any collective",
    ),
    Sign(
        shows="",
        when=lambda clues: clues.says_something_new,
        why="{Who} printed {line}{after}, which no other rank did, and then nothing more",
    ),
]
