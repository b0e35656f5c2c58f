"""NCCL's own lines, and the errors that PyTorch makes of them."""

from random import Random

from tests.simulator.job import dotted

RESULTS = {
    "cuda": ("unhandled cuda error (run with NCCL_DEBUG=INFO for details)", "ncclUnhandledCudaError: Call to CUDA function failed."),
    "system": ("unhandled system error (run with NCCL_DEBUG=INFO for details)", "ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error. "),
    "usage": ("invalid usage (run with NCCL_DEBUG=WARN for details)", "ncclInvalidUsage: This usually reflects invalid usage of NCCL library."),
    "remote": ("remote process exited or there was a network error", "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely."),
}  # fmt: skip
OPERATIONS = {
    "ALLREDUCE": "AllReduce",
    "BROADCAST": "Broadcast",
    "ALLGATHER": "AllGather",
    "_ALLGATHER_BASE": "AllGather",
}
DATATYPES = {"Long": 4, "Half": 6, "Float": 7, "BFloat16": 9}


def info(run, rank, time, message, tag=""):
    if run.job.nccl_debug == "INFO":
        run.say(rank, time, f"{rank.host.name}:{rank.pid}:{rank.pid} [{rank.local}] NCCL INFO {message}", "nccl", tag)


def warn(run, rank, time, place, message):
    job = run.job
    if job.nccl_debug:
        stamp = f"[{job.clock(rank.host, time):%Y-%m-%d %H:%M:%S}] " if job.nccl >= (2, 26) else ""
        function = " (ncclProgress)" if job.nccl >= (2, 30) else ""
        process = f"{rank.host.name}:{rank.pid}:{rank.pid + 210} [{rank.local}]"
        run.say(rank, time, f"\n{stamp}{process} {place}{function} NCCL WARN {message}", "nccl")
        info(run, rank, time + 1e-4, f"{place}{function} -> 2")


def error(job, result, last_warning, *, raised):
    """`raised` by a call, or else found by the watchdog."""
    summary, gloss = RESULTS[result]
    where = " in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:77," if raised else ":"
    return f"NCCL error{where} {summary}, NCCL version {dotted(job.nccl)}\n{gloss}\nLast error:\n{last_warning}"


def comm_id(job, group):
    return Random(job.hosts[0].launcher_pid * 1000 + group.guid).getrandbits(63) | 1 << 63


def _comm(rank, group):
    return f"comm {0x55D000000000 + rank.pid * 0x10000 + group.local_id * 0x2A40:#x}"


def choose_network(run, rank, time, network, version):
    job, address = run.job, f"eth0:{rank.host.ip}<0>"
    info(run, rank, time, f"Bootstrap{':' if version >= (2, 24) else ' :'} Using {address}")
    banner = f"NCCL version {dotted(version)}+cuda{job.cuda}"
    if version >= (2, 23):
        info(run, rank, time, banner)
    elif job.nccl_debug and rank.number == 0:
        run.say(rank, time, banner, "nccl")
    if network == "IB":
        info(run, rank, time, f"NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB {address}")
    else:
        info(run, rank, time, "NET/IB : No device found.")
        info(run, rank, time, f"NET/Socket : Using [0]{address}")
    info(run, rank, time, f"Using network {network}")


def init_line(run, rank, time, group, stage):
    """`stage` is START or COMPLETE."""
    job = run.job
    if stage == "START" and job.nccl < (2, 18, 3):
        return
    member = group.members.index(rank.number)
    fields = [
        f"[Rank {member}]" if stage == "START" and job.nccl >= (2, 29) else "",
        "ncclCommInitRankConfig" if job.nccl >= (2, 26) else "ncclCommInitRank" if job.nccl >= (2, 21) else "",
        f"{_comm(rank, group)} rank {member} nranks {len(group.members)} cudaDev {rank.local}",
        f"nvmlDev {rank.local}" if job.nccl >= (2, 18, 3) else "",
        f"busId {rank.bus:x}",
        f"commId {comm_id(job, group):#x}" if job.nccl >= (2, 16) else "",
    ]
    tag = "world-size" if group == job.world else ""
    info(run, rank, time, f"{' '.join(filter(None, fields))} - Init {stage}", tag)


def destroy_line(run, rank, time):
    job = run.job
    verb = "Destroy" if job.torch >= (2, 6) else "Abort"
    member = f"rank {rank.number} nranks {job.size} cudaDev {rank.local} busId {rank.bus:x}"
    info(run, rank, time, f"{_comm(rank, job.world)} {member} - {verb} COMPLETE")


def coll_line(run, rank, time, call):
    job = run.job
    has_proxy = len({member // job.gpus for member in call.parties}) > 1
    buffer = f"{0x7F2000000000 + call.numel * 512:#x}"
    info(
        run,
        rank,
        time,
        f"{OPERATIONS[call.op]}: opCount {call.seq - 1 if has_proxy else 0:x} sendbuff {buffer} recvbuff {buffer} "
        f"count {call.numel} datatype {DATATYPES[call.dtype]} op 0 root 0 {_comm(rank, call.group)} "
        f"[nranks={len(call.parties)}] stream 0x55d0a1c3e2f0",
    )


def peer_gone(job, host):
    """The place and text of the WARN that says that a connection to `host` has died."""
    address = f"{host.ip}<{40000 + host.launcher_pid % 20000}>"
    if job.network == "Socket":
        source = "socketProgress:" if job.nccl >= (2, 16) else "Net :"
        return "misc/socket.cc:50", f"{source} Connection closed by remote peer {address}"
    if job.nccl < (2, 20):
        text = f"NET/IB : Got completion from peer {address} with error 12, opcode 0, len 0, vendor err 129"
    elif job.nccl < (2, 22):
        text = f"NET/IB : Got completion from peer {address} with status=12 opcode=0 len=0 vendor err 129 (Recv)"
    elif job.nccl < (2, 28, 4):
        text = (
            f"NET/IB: Got completion from peer {address} with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_1"
        )
    else:
        text = f"NET/IB: Got completion from peer {address} with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 hca mlx5_1"
    return "transport/net_ib.cc:1698", text
