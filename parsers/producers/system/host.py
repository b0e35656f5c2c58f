"""The host's resources and signals, as Python, PyTorch's data loader, the C library and the shell report them."""

import re
from functools import partial
from typing import Any

from parsers.facts import Error, Exit
from parsers.pattern import Pattern


def _fatal_signal(signal: int | None, **fields: Any) -> Exit:
    """A process says, or its shell says of it, that a signal ended it. A shell also names the command."""
    is_another_program = "pid" in fields and not re.search(r"python|torch|\$", fields["line"].text)
    return Exit(tag="shell-job" if is_another_program else "fatal-signal", signal=signal, **fields)


def _loader_died(how: str = "", **fields: Any) -> Error:
    fields["details"]["how"] = how
    if "Bus error" in how:
        return Error(tag="shm-exhausted", precision=1, **fields)
    was_ended = "Terminated" in how
    return Error(
        tag="dataloader-worker-died",
        precision=0 if was_ended else 1,
        is_echo=was_ended,
        **fields,
    )


PATTERNS = [
    Pattern(
        partial(Error, tag="host-oom"),
        ["DefaultCPUAllocator", "Cannot allocate memory", "MemoryError", "std::bad_alloc", "OOMKilled", "running low on memory", "Failed to CUDA host alloc", "low on resource: memory", "Memory on the node (IP", "due to memory pressure"],
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory(?:: you tried to allocate (?P<wanted>\d+) bytes)?|(?:\[Errno 12\]|unable to mmap.{0,200}:|fork:) Cannot allocate memory|(?:^|\b_Array)MemoryError\b"
        r"|std::bad_alloc|(?<!\")OOMKilled(?!\"?: ?false)|\b[1-9]\d* Workers \(tasks / actors\) killed due to memory pressure|due to the node running low on memory|node was low on resource: memory|Memory on the node \(IP.{0,400}was running was",
        {"DefaultCPUAllocator: can't allocate memory: you tried to allocate 1700 bytes. Error code 12": {"wanted": "1700"}, "OSError: [Errno 12] Cannot allocate memory": {}, "MemoryError": {}},
        near_misses=["Call to ibv_reg_mr failed with error Cannot allocate memory", "torch.OutOfMemoryError: CUDA out of memory."],
    ),
    Pattern(
        partial(Error, tag="shm-exhausted", precision=3),
        ["insufficient shared memory", "out of shared memory", "</torch_", "shared memory(shm)", "/dev/shm", "nonexistent physical address"],
        r"caused by insufficient shared memory|workers are out of shared memory|unable to (?:write to|resize) file </torch_\S+|unable to allocate shared memory\(shm\)|No space left on device: '/dev/shm|Bus error: nonexistent physical address",
        {"ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).": {}, "Caught signal 7 (Bus error: nonexistent physical address)": {}},
    ),
    Pattern(
        partial(Error, tag="storage-error", handling="mentioned"),
        ["No space left on device", "quota exceeded", "Stale file handle", "Input/output error", "Read-only file system", "unexpected pos", "failed writing file", "Transport endpoint is not connected", "Remote I/O error", "transport endpoint shutdown", "File too large", "Not enough disk space"],
        r"^(?!.*(?:NCCL WARN|/dev/shm|shared memory|</torch_|SocketImpl|socket\.cpp|nccl-)).*?(?P<highlight>No space left on device|Disk quota exceeded|Stale file handle|(?:Input/output|Remote I/O) error|Read-only file system"
        r"|unexpected pos \d+ vs \d+|PytorchStreamWriter failed writing file|Transport endpoint is not connected: |after transport endpoint shutdown|\] File too large|Not enough disk space)",
        {"OSError: [Errno 28] No space left on device": {}, "RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 3584 vs 3536": {}},
        near_misses=["include/shm.h:28 NCCL WARN Call to posix_fallocate failed : No space left on device"],
    ),
    Pattern(
        _loader_died,
        ["DataLoader worker (pid", "DataLoader timed out", "encountered in worker", "Pin memory thread exited", "items of ancdata"],
        r"DataLoader worker \(pid(?:\(s\))? [\d, ]+\) (?P<how>is killed by signal: [\w ]+|exited unexpectedly)|DataLoader (?P<how__2>timed out after [\d.]+ seconds)|Unexpected (?P<how__3>[\w -]{1,40}) encountered in worker|Error: Pin memory thread exited unexpectedly|received 0 items of ancdata",
        {"RuntimeError: DataLoader worker (pid 624) is killed by signal: Killed. ": {"how": "is killed by signal: Killed"}},
        near_misses=["IndexError: Caught IndexError in DataLoader worker process 2."],
    ),
    Pattern(
        _fatal_signal,
        ["Fatal Python error: ", "Caught signal", "] Signal: ", "*** SIG", "Segmentation fault", "Aborted", "Killed", "Bus error", "Illegal instruction", "Floating point exception", "Segfault encountered"],
        r"Fatal Python error: (?P<signal>Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception)|Caught signal (?P<signal__2>4|6|7|8|11) \(|\] Signal: (?P<signal__3>[A-Z][\w ]+) \(\d+\)|\*\*\* (?P<signal__4>SIG(?:SEGV|ABRT|BUS|FPE|ILL)) "
        r"|(?:^|: +(?P<pid>\d+) )(?P<signal__5>Segmentation fault|Aborted|Killed|Bus error|Illegal instruction|Floating point exception)(?: *\(core dumped\)|$|  |(?<=fault) )|!!! (?P<signal__6>Segfault) encountered",
        {
            "Fatal Python error: Segmentation fault": {"signal": 11},
            "run.sh: line 14: 1916 Killed                  python train.py": {"signal": 9, "pid": 1916},
            "[n1:3039 :0:3095] Caught signal 11 (Segmentation fault: address not mapped": {"signal": 11},
        },
        near_misses=["Killed 3 idle workers", "srun: error: n1: task 2: Segmentation fault"],
    ),
    Pattern(
        partial(Error, tag="rank-crashed", precision=0, is_echo=True),
        ["what(): ", "terminate called without", "double free or corruption", "free(): invalid", "corrupted size vs", "malloc(): ", "corrupted double-linked", "stack smashing detected", "pure virtual method called", "munmap_chunk(): "],
        r"(?<=what\(\): ).{1,200}|terminate called without an active exception|double free or corruption|(?:free|munmap_chunk)\(\): invalid \w+|corrupted (?:size vs|double-linked)|malloc\(\): \w+|stack smashing detected|pure virtual method called",
        {"  what():  vector::_M_range_check": {}, "free(): invalid pointer": {}},
    ),
    Pattern(
        partial(Error, tag="launch-failed", scope="set-up", threatens="joining", handling="caught"),
        ["can't open file", "command not found", ": No module named", "execve()", "error: unrecognized arguments", "error: the following arguments", "error: argument", "Unable to create step", "Unable to allocate resources", "unable to launch the specified", "not enough slots available", "error while loading shared libraries", "Task launch for", "executable file not found", "exec format error", "Batch job submission failed", "ImagePullBackOff", "unable to find the specified executable"],
        r"can't open file .{1,200}|\b(?:python[\d.]*|torchrun|deepspeed|accelerate|srun|mpirun|mpiexec): (?:command not found|No module named \S+)|execve\(\): .{1,200}|error: (?:unrecognized arguments|the following arguments are required|argument \S+): .{1,200}"
        r"|Unable to (?:create step for job \d+|allocate resources): .{1,200}|unable to (?:launch|find) the specified (?:application|executable)|not enough slots available|error while loading shared libraries: .{1,200}|Task launch for \S+ failed.{0,200}"
        r"|executable file not found|exec format error|Batch job submission failed.{0,200}|ImagePullBackOff",
        {"/opt/bin/python: can't open file 'train.py': [Errno 2] No such file or directory": {}, "job.sh: line 9: torchrun: command not found": {}},
        near_misses=["job.sh: line 2: module: command not found"],
    ),
]  # fmt: skip
