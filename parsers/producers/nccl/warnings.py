"""NCCL's WARN lines. They also turn up without their prefix, after "Last error:" in PyTorch's exceptions."""

from functools import partial
from typing import Any

from parsers.facts import Error, Wait
from parsers.pattern import Pattern

_PEER = r"(?P<address>[\w.:%-]{1,200}?)<\d+>"
_LOCAL_STATUSES = (1, 2, 4, 8, 19)

_infiniband = partial(Error, tag="infiniband-error", scope="link", is_echo=True)


def _completion(status: int, address: str | None = None, **fields: Any) -> Error:
    fields["details"]["status"] = str(status)
    return _infiniband(scope="port" if status in _LOCAL_STATUSES else "link", address=address, **fields)


PATTERNS = [
    Pattern(
        partial(Error, tag="nccl", precision=0, is_echo=True, handling="mentioned"),
        [" NCCL WARN "],
        r" NCCL WARN (?!.{0,40}(?:open libibverbs|NUMA auto bal|Missing \"|Could not find a path for pattern|port active|client reregistration|non-fatal|GID table change|abort called))(?P<message>(?P<highlight>.{1,300}))",
        {"n1:7:9 [0] proxy.cc:1143 NCCL WARN Socket recv failed while polling": {"message": "Socket recv failed while polling"}},
        near_misses=["n1:7:7 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]"],
    ),
    Pattern(
        partial(Wait, ended="lost-peer"),
        ["Connection closed by remote peer", "Call to recv", "Call to send", "remote process exited"],
        rf"Connection closed by remote peer(?: {_PEER})?|Call to (?:recv|send)(?: (?:from|to) (?P<address__2>[\w.:%-]{{1,200}}?)<\d+>)? failed ?: [\w ]+|remote process exited or there was a network error",
        {"socketProgress: Connection closed by remote peer node1.example<45074>": {"address": "node1.example"}, "socketProgressOpt: Call to recv from 10.0.0.3<5001> failed : Connection reset by peer": {"address": "10.0.0.3"}},
    ),
    Pattern(
        partial(Error, tag="network-unreachable", scope="link", is_echo=True),
        ["Connect to ", "exceeded retries", "exceeded timeouts", "exceeded error retry count", "no socket interface found", "Call to connect", "no usable listening interface", "no interface found"],
        rf"^(?!.*retrying).*?(?P<highlight>[Cc]onnect to {_PEER} (?:failed ?: |returned \d*\(?)(?P<message>[A-Za-z ]+)|(?:connect returned|Call to connect failed :) (?P<message__2>[A-Za-z ]+)"
        r"|Connect: exceeded (?:retries|timeouts)|(?P<message__3>no (?:socket |usable listening )?interface found))",
        {
            "socketPollConnect: Connect to 10.1.0.4<56849> returned 113(No route to host) errno 115": {"address": "10.1.0.4", "message": "No route to host"},
            "socketPollConnect: connect returned Connection refused, exceeded error retry count (35)": {"message": "Connection refused"},
            "NCCL WARN Bootstrap : no socket interface found": {"message": "no socket interface found"},
        },
        near_misses=["NCCL INFO Call to connect returned Connection refused, retrying"],
    ),
    Pattern(
        partial(Error, tag="world-size-mismatch", scope="set-up"),
        ["has already checked in", "mismatch in rank count", "mismatch in info from procs"],
        r"rank \d+ of \d+ ranks has already checked in|mismatch in (?:rank count|info) from procs.{0,80}",
        {"NCCL WARN Bootstrap Root : rank 2 of 4 ranks has already checked in": {}},
    ),
    Pattern(
        partial(Error, tag="duplicate-gpu", scope="set-up"),
        ["Duplicate GPU detected", "are using the same GPU"],
        r"Duplicate GPU detected ?: rank (?P<ranks>\d+ and rank \d+) both on CUDA device (?P<bus_id>[\da-f]+)|Duplicate GPU detected|Multiple Ranks are using the same GPU",
        {"Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1a000": {"ranks": "1 and rank 0", "bus_id": "1a000"}},
        numbered=True,
    ),
    Pattern(
        partial(Wait, tag="wrong-size", ended="mismatch"),
        ["essage truncated", "collective mismatch error"],
        r"[Mm]essage truncated ?: receiv\w+ \d+ bytes instead of \d+|collective mismatch error,? local size \d+ remote size \d+",
        {"NET/Socket : peer 10.0.0.2<4000> message truncated : receiving 1024 bytes instead of 512": {}},
    ),
    Pattern(partial(Error, tag="version-mismatch", scope="set-up"), ["Mismatched NCCL version"], r"Mismatched NCCL version detected.{0,80}", {"Mismatched NCCL version detected : rank 0 version 22705 rank 8 version 22602": {}}),
    Pattern(
        partial(Error, tag="shm-exhausted", scope="set-up", precision=3),
        ["shared memory segment", "failed to extend", "posix_fallocate failed"],
        r"Error while (?:creating|attaching to(?!.*No such file)) shared memory segment \S*(?: \(size (?P<size>\d+)\))?|failed to extend /dev/shm\S* to (?P<size__2>\d+) bytes|posix_fallocate failed ?: No space",
        {"Error while creating shared memory segment /dev/shm/nccl-a1 (size 9637888)": {"size": "9637888"}},
    ),
    Pattern(
        partial(Error, tag="shm-segment-missing", scope="set-up", precision=3),
        ["attaching to shared memory segment"],
        r"Error while attaching to shared memory segment \S+.{0,40}No such file or directory",
        {"Error while attaching to shared memory segment /dev/shm/nccl-a1 (size 9637888), error: No such file or directory (2)": {}},
    ),
    Pattern(
        partial(Error, tag="memlock-limit", scope="set-up", precision=3),
        ["Call to ibv_", "Unable to register memory", "RLIMIT_MEMLOCK is"],
        r"Call to ibv_(?:reg_\w+|create_[cq][qp]\w*) failed(?: with error Cannot allocate memory| *$)|Unable to register memory.{0,80}Cannot allocate memory",
        {"Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory": {}, "NET/OFI Unable to register memory (type = 1) for device 0. RC: 12, Error: Cannot allocate memory": {}},
    ),
    Pattern(
        _infiniband,
        ["Call to ibv_", "NET/OFI"],
        r"Call to ibv_\w+ failed with (?!error Cannot allocate memory).{0,80}|NET/OFI (?:(?:Request \S+(?: seq \d+| \([\w ]+\))?|Remote write|Operation with NULL context) completed with error|Unable to (?:register memory(?!.*Cannot alloc)|post|read from CQ)).{0,120}",
        {"Call to ibv_modify_qp failed with error Connection timed out": {}, "NET/OFI Request 0x7f01 completed with error. RC: 103. Error: 4126 (Unresponsive receiver)": {}, "NET/OFI Request 0x7f01 seq 412 completed with error. RC: 103. Flags: 2. Error: 4124": {}, "NET/OFI Request 0x7f01 (cm) completed with error: err: 113, flags: 2050": {}, "NET/OFI Remote write completed with error. RC: 5.": {}, "NET/OFI Operation with NULL context completed with error": {}},
    ),
    Pattern(
        partial(Error, tag="infiniband-error", scope="set-up", precision=3),
        ["device is incompatible with the local", "incompatible devices: "],
        r"Remote (?:IB|RoCE) device is incompatible with the local \S+|Attempted to (?:connect|merge) incompatible devices",
        {"NET/IB : Remote RoCE device is incompatible with the local [0]mlx5_0:1/IB. Try": {}, "NET/IB : Attempted to merge incompatible devices: [0]mlx5_0:1/IB and": {}},
    ),
    Pattern(
        partial(Error, tag="p2p-failure", scope="set-up", precision=3),
        ["MNNVL (cliqueSize"],
        r"MNNVL \(cliqueSize \d+\) is available but not (?:supported|working) on this system",
        {"MNNVL (cliqueSize 4) is available but not working on this system. Check the IMEX channel configuration": {}},
    ),
    Pattern(
        _completion,
        ["Got completion"],
        rf"Got completion (?:from peer {_PEER} )?with (?P<highlight>(?:error |status=(?:\w+\()?)(?P<status>\d+))(?:.{{0,400}} hca (?P<adapter>\w+))?",
        {
            "NET/IB : Got completion from peer 10.1.0.5<33092> with error 12, opcode 0, len 0, vendor err 129": {"address": "10.1.0.5", "status": "12"},
            "NET/IB: Got completion from peer 10.1.0.5<1> with status=IBV_WC_WR_FLUSH_ERR(5) opcode=X(0) vendor_err=249 hca mlx5_2": {"status": "5", "adapter": "mlx5_2"},
        },
    ),
    Pattern(
        partial(_infiniband, scope="port"),
        ["Got async", "async fatal event", "async event: port error"],
        r"(?:(?P<adapter>\w{1,40}):\d+ )?(?P<highlight>Got async (?:error )?event ?: (?:port error|.{0,30}(?:fatal|catastrophic|error))|async fatal event|Got non-fatal async event: port error)",
        {"NET/IB : mlx5_3:1 Got async event : port error": {"adapter": "mlx5_3"}, "NET/IB : mlx5_1:1 Got non-fatal async event: port error(10)": {"adapter": "mlx5_1"}},
        near_misses=["NET/IB : Got async event : port active", "NET/IB : mlx5_1:1 Got non-fatal async event: port active(9)"],
    ),
    Pattern(
        partial(Error, tag="p2p-failure", scope="set-up"),
        ["Failed to bind NVLink SHARP", "nvls.cc", "p2p.cc", "peer access is not supported", "P2P is disabled between NVLINK", "failed to peer with device", "failed to open CUDA IPC handle", "peer mapping resources exhausted", "MemHandle failed"],
        r"(?P<nvls>Failed to bind NVLink SHARP(?!.*Proceeding without)|nvls\.cc:\d+ (?:\(\w+\) )?NCCL WARN Cuda failure(?!.*out of memory).{0,80})|p2p\.cc:\d+ (?:\(\w+\) )?NCCL WARN (?!.*(?:out of memory|illegal|launch fail|ECC))(?:Cuda|HIP) failure.{0,80}"
        r"|peer access is not supported between these two devices(?!.*warning)|(?:cuda|hip)Ipc\w+MemHandle failed(?!.*out of memory)|WARN P2P is disabled between NVLINK|failed to (?:peer with device|open CUDA IPC handle)|peer mapping resources exhausted",
        {"Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 401": {"nvls": "Failed to bind NVLink SHARP"}, "transport/p2p.cc:228 NCCL WARN Cuda failure 'invalid device pointer'": {"nvls": None}},
        near_misses=["NCCL INFO transport/p2p.cc:438 -> 3"],
    ),
]  # fmt: skip
