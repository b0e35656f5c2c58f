"""Simulated logs of inference engines, and of training on other back ends."""

from tests.support.hangs import LIB, RANKS, raised, start, thread
from tests.support.jobs import lines

SCHEDULER = [f"{LIB}sglang/srt/managers/scheduler.py:event_loop_overlap"]
ON_THE_GPU = [f"{LIB}torch/cuda/streams.py:synchronize", *SCHEDULER]
NO_BLOCK = "No available shared memory broadcast block found in 60 seconds."
NOTIFY = "RuntimeError: EI0002: The wait execution of the Notify register times out. Reason: The Notify register has not received the Notify record from remote rank: [{}]. group information: [rankSize[4], rankId[{}]]"
XLA_STUCK = "E0314 09:10:00.1 88 rendezvous.cc:100] This thread has been waiting for `all reduce` for 10 seconds and may be stuck."


def sglang(rank, text, at="09:00:00"):
    return f"[2026-03-14 {at} TP{rank}] {text}"


def decoding():
    return [
        sglang(0, f"Decode batch. #running-req: 8, #token: {900 + 8 * n}, gen throughput (token/s): 81.{n}", f"08:59:0{n}")
        for n in range(5)
    ]  # fmt: skip


def sglang_watchdog(stacks=(), *printed):
    """`stacks` are by rank."""
    dumps = (
        [sglang(rank, f"Pyspy dump for PID {700 + rank}:", "09:05:00"), f"Process {700 + rank}: sglang::scheduler_TP{rank}", *thread(frames), ""]
        for rank, frames in enumerate(stacks)
    )  # fmt: skip
    alarms = [sglang(rank, "Watchdog timeout (self.watchdog_timeout=300)", "09:05:01") for rank in RANKS]
    return lines(decoding(), printed, *dumps, alarms, "[2026-03-14 09:05:06] Received sigquit from a child process.")


def sglang_exception(rank, frames, error):
    """Only its first line names the worker."""
    first, *rest = raised(None, frames, error)
    return [sglang(rank, f"Scheduler hit an exception: {first}", "09:02:00"), *rest]


def vllm(text, name="EngineCore_DP0", level="INFO", at="09:00:00"):
    return f"({name} pid={600 + len(name) + int(name[-1])}) {level} 03-14 {at} [core.py:77] {text}"


def vllm_gave_up(*printed):
    error = raised(None, [f"{LIB}vllm/v1/executor/multiproc_executor.py:collective_rpc"], "TimeoutError: RPC call to execute_model timed out.")  # fmt: skip
    return lines(
        vllm("Starting vLLM API server 0 on http://0.0.0.0:8000", at="08:50:00"),
        printed,
        vllm(NO_BLOCK, at="09:01:00"),
        (vllm(line, level="ERROR", at="09:05:00") for line in error),
    )


def all_but_one(frames, error, absent=2):
    return lines(start(), *(raised(rank, frames, error) for rank in RANKS if rank != absent))


def horovod_stall(missing):
    header = "[2026-03-14 09:01:00.1: W /src/horovod/common/stall_inspector.cc:107] One or more tensors were submitted to be reduced, gathered or broadcasted by subset of ranks"
    return [f"[1,0]<stderr>:{text}" for text in (header, "Missing ranks:", f"{missing}: [allreduce.fc.bias]")]


def ray_report(missing):
    texts = (
        "`ray.train.report` has not been called by all 4 workers in the group.",
        "The workers have been waiting for ~60.05 s for the following ranks",
        f"to join the `report` call: {missing}.",
    )
    return [f"(SynchronizationActor pid=90) {text}" for text in texts]
