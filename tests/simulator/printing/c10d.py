"""ProcessGroupNCCL and the store."""

from zlib import crc32

from tests.simulator.printing.python import frames
from tests.simulator.program import POINT_TO_POINT
from tests.simulator.run import SIGABRT


def log(run, rank, time, message, level="E", file="ProcessGroupNCCL.cpp", *, in_group=True, tag=""):
    prefix = f"[rank{rank.number}]:" if in_group and run.job.torch >= (2, 2) else ""
    run.say(rank, time, prefix + format_log(run.job, rank.host, time, level, file, message), tag=tag)


def format_log(job, host, time, level, file, message):
    kind = "".join(filter(str.isalpha, message))[-24:]
    place = f"{file}:{400 + crc32(f'{job.torch}{kind}'.encode()) % 1900}"
    if job.torch < (2, 4):
        return f"[{level} {place}] {message}"
    now, fraction = job.clock(host, time), int((time + host.monotonic) % 1 * 1e9)
    return f"[{level}{now.month}{now:%d %H:%M:%S}.{fraction:09} {place}] {message}"


def group_prefix(job, rank, group, *, described=True):
    member = f"Rank {group.members.index(rank.number)}"
    desc = f"({group.desc})" * described
    if job.torch >= (2, 5):
        return f"[PG ID {group.local_id} PG GUID {group.guid}{desc} {member}] "
    if job.torch == (2, 4):
        return f"[PG {group.guid} {desc}{' ' * described}{member}] "
    return f"[PG {group.guid} {member}] " if job.torch == (2, 3) else f"[{member}] "


def work_prefix(job, rank, group):
    member = f"Rank {group.members.index(rank.number)}"
    return f"[PG GUID {group.guid}({group.desc}) {member}] " if job.torch >= (2, 14) else f"[{member}] "


def shown_seq(job, call):
    """Until 2.6 a send or recv shows the group's collective counter, and pipeline groups run no collectives."""
    return 0 if call.op in POINT_TO_POINT and job.torch < (2, 6) else call.seq


def work(job, call):
    if call.op in POINT_TO_POINT and job.batches_transfers:
        return f"WorkNCCL(SeqNum={call.seq}, OpType=COALESCED, NumelIn=0, NumelOut=0, Timeout(ms)={job.timeout * 1000})"
    sizes = "NumelIn={}, NumelOut={}, ".format(*call.sizes) if job.torch >= (2, 1) else ""
    return f"WorkNCCL(SeqNum={shown_seq(job, call)}, OpType={call.op}, {sizes}Timeout(ms)={job.timeout * 1000})"


def time_out(run, rank, entered, pending, desync_report=""):
    """The watchdog gives up on the first of the `pending` calls and aborts the process. Returns when it noticed."""
    job, call = run.job, pending[0]
    late = run.rng.randrange(100)
    time = entered + job.timeout + late / 1000
    message = (
        f"{work_prefix(job, rank, call.group)}Watchdog caught collective operation timeout: {work(job, call)} "
        f"ran for {job.timeout * 1000 + late} milliseconds before timing out."
    )
    log(run, rank, time, message, tag="timeout")
    _counters(run, rank, time + 1e-4, pending, timed_out=True)
    if desync_report:
        log(run, rank, time + 5e-4, f"\n{desync_report}", tag="desync")
    tear_down(run, rank, time + _abort_delay(job), call.group, message)
    return time


def async_error(run, rank, time, pending, error):
    """The watchdog finds that NCCL has failed."""
    job, call = run.job, pending[0]
    prefix = work_prefix(job, rank, call.group)
    if job.torch >= (2, 5):
        log(run, rank, time, f"{prefix}Collective {work(job, call)} raised the following async exception: {error}")
    _counters(run, rank, time + 1e-4, pending, timed_out=False)
    tear_down(run, rank, time + _abort_delay(job), call.group, error)


def _abort_delay(job):
    if not job.dumps_on_timeout:
        return 0.001
    return {(2, 4): 600, (2, 6): 2, (2, 7): 2}.get(job.torch, 60)


def _counters(run, rank, time, pending, *, timed_out):
    job, call = run.job, pending[0]
    prefix = group_prefix(job, rank, call.group)
    seq, enqueued = shown_seq(job, call), shown_seq(job, pending[-1])
    completed = seq - 1 if seq > 1 else -1
    if job.torch >= (2, 6):
        started = ", last started work: -1 ()" if job.torch >= (2, 13) else ""
        status = f"last enqueued work: {enqueued}{started}, last completed work: {completed}"
        log(run, rank, time, f"{prefix} failure detected by watchdog at work sequence id: {seq} PG status: {status}")
        log(run, rank, time + 5e-5, _call_site(job, call))
        return
    status = f"{seq}, last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    if job.torch >= (2, 4):
        log(run, rank, time, f"{prefix}Exception (either an error or timeout) detected by watchdog at work: {status}")
    if job.torch >= (2, 3) and timed_out:
        log(run, rank, time + 5e-5, f"{prefix}Timeout at NCCL work: {status}")


def _call_site(job, call):
    if job.evidence != "recorder" and job.torch < (2, 11):
        return "Stack trace of the failed collective not found, potentially because FlightRecorder is disabled. You can enable it by setting TORCH_NCCL_TRACE_BUFFER_SIZE to a non-zero value."
    stack = enumerate(reversed(frames(job, "train", call.site)))
    lines = [f"#{depth} {name} from {file}:{line}" for depth, (name, file, line) in stack]
    return "\n".join(["Stack trace of the failed collective: ", *lines, ""])


def tear_down(run, rank, time, group, error):
    job = run.job
    prefix = work_prefix(job, rank, group) if job.torch >= (2, 3) else ""
    warning = "Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, subsequent GPU operations might run on corrupted/incomplete data."
    log(run, rank, time, prefix + warning)
    log(run, rank, time + 1e-4, f"{prefix}To avoid data inconsistency, we are taking the entire process down.")
    watchdog_dies(run, rank, time + 2e-4, group, error)


def watchdog_dies(run, rank, time, group, error):
    job = run.job
    thread, exception = (
        ("Process group", "c10::DistBackendError") if job.torch >= (2, 3) else ("NCCL", "std::runtime_error")
    )
    if job.torch >= (2, 1):
        error = f"{group_prefix(job, rank, group)}{thread} watchdog thread terminated with exception: {error}"
        log(run, rank, time, error)
    run.say(rank, time + 2e-4, f"terminate called after throwing an instance of '{exception}'\n  what():  {error}")
    if job.torch >= (2, 2):
        frame = f"frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x96 (0x7f41c8b6c446 in {job.site_packages}/torch/lib/libc10.so)"
        run.say(rank, time + 4e-4, frame)
    run.end(rank, run.soon(time + 0.4, 1), SIGABRT)


def dump_signal(run, rank, time, sender, enqueued, completed):
    """The counters are those of the default group, whichever group timed out."""
    job, own = run.job, rank == sender
    prefix = group_prefix(job, rank, job.world)
    status = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    if job.torch == (2, 4):
        source = "dump signal from this local rank" if own else f"global dump signal from rank {sender.number},"
        message = f"Received a {source} and will start to dump the debug info. {status}"
    else:
        if not own:
            log(run, rank, time, f"{prefix}Observed flight recorder dump signal from another rank via TCPStore.")
        source = "this local rank" if own else f" rank {sender.number}"
        message = (
            f"Received a dump signal due to a collective timeout from {source} and we will try our best to dump the "
            f"debug info. {status}This is most likely caused by incorrect usages of collectives, e.g., wrong sizes used across ranks."
        )
    log(run, rank, time + 1e-4, prefix + message, tag="dump-signal")


def store_is_gone(run, rank, time):
    job = run.job
    error = (
        "Broken pipe"
        if job.torch < (2, 8)
        else "Failed to recv, got 0 bytes. Connection was likely closed. Did the remote server shutdown or crash?"
    )
    if job.torch >= (2, 14):
        message = (
            f'TCPStore check for dump key "exception_dump" failed (store unavailable, not absent key). Error: {error}'
        )
    else:
        message = f'Failed to check the "should dump" flag on TCPStore, (maybe TCPStore server has shut down too early), with error: {error}'
    log(run, rank, time, group_prefix(job, rank, job.world) + message, "W")


def watchdog_stuck(run, rank, time):
    job = run.job
    prefix, seconds = group_prefix(job, rank, job.world), 480 if job.torch >= (2, 5) else 600
    message = f"ProcessGroupNCCL's watchdog got stuck for {seconds} seconds without making progress in monitoring enqueued collectives. This typically indicates a NCCL/CUDA API (e.g., CudaEventDestroy) hang blocking the watchdog."
    log(run, rank, time + seconds, prefix + message)
    if job.torch >= (2, 5):
        fatal = "Terminating the process after attempting to dump debug info, due to ProcessGroupNCCL watchdog hang."
        log(run, rank, time + 2 * seconds, prefix * 2 + fatal, "F")
    run.end(rank, time + 2 * seconds + 0.5, SIGABRT)


def guess_barrier_device(run, rank, time):
    """Printed from 2.5, and from 2.9 only by ranks whose guess is GPU 0."""
    job = run.job
    prefix = group_prefix(job, rank, job.world, described=False)
    if job.torch >= (2, 9) and rank.local == 0:
        message = "Guessing device ID based on global rank. This can cause a hang if rank to GPU mapping is heterogeneous. You can specify device_id in init_process_group()"
    elif (2, 7) <= job.torch < (2, 9):
        message = f"{prefix} using GPU {rank.local} as device used by this process is currently unknown. This can potentially cause a hang if this rank to GPU mapping is incorrect."
    elif (2, 5) <= job.torch < (2, 7):
        message = f"{prefix} using GPU {rank.local} to perform barrier as devices used by this process are currently unknown. This can potentially cause a hang if this rank to GPU mapping is incorrect."
    else:
        return
    log(run, rank, time, message, "W")


def fingerprint(job, call):
    seq = f"SequenceNumber={call.seq - 1}, " if job.torch >= (2, 1) else ""
    options = "TensorOptions(dtype=float (default), device=cuda, layout=Strided (default), requires_grad=false (default), pinned_memory=false (default), memory_format=(nullopt))"
    return f"CollectiveFingerPrint({seq}OpType={call.op}, TensorShape=[{call.numel}], TensorDtypes={call.dtype}, TensorDeviceTypes={options})"
