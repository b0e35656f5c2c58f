"""Lines of PyTorch, NCCL, Slurm, EFA and the driver that do not mean what they seem to."""

import pytest

from tests.support.hangs import RANKS, start
from tests.support.jobs import dump_signal, lines, report_of, timeout, timeouts, verdict_of

FINISHED = "2026-03-14 08:56:00,000 INFO Training finished"
RETRIES = "node-0:70:80 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<4> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=0"


def cancel(reason):
    return f"[2026-03-14T08:56:05.332] error: *** STEP 7.0 ON node-0 CANCELLED AT 2026-03-14T08:56:05 {reason} ***"


def with_xid(text):
    hosts = (f"rank={rank} world_size=4 host=node-{rank // 2}" for rank in RANKS)
    log = lines(hosts, start(), timeouts([0, 1, 2]))
    return {"job.log": log, "dmesg-node-1.txt": f"[Sat Mar 14 08:59:00 2026] NVRM: Xid (PCI:0000:3b:00): {text}\n"}


def test_slurms_clearing_up_after_a_finish_is_no_cancel():
    assert verdict_of(lines(start(), FINISHED, cancel("DUE to SIGNAL Killed")))[0] == "healthy"
    assert verdict_of(lines(start(), cancel("DUE to SIGNAL Terminated")))[0] == "job-cancelled"


def test_a_step_that_ends_for_a_tasks_failure_was_not_cancelled():
    log = lines(start(), "srun: error: node-1: task 3: Segmentation fault", cancel("DUE TO TASK FAILURE"))
    assert verdict_of(log)[0] == "rank-crashed"


def test_one_ctrl_c_does_not_stop_srun():
    assert verdict_of(lines(start(), "srun: interrupt (one more within 1 sec to abort)", FINISHED))[0] == "healthy"


def test_a_coalesced_call_with_sizes_is_a_collective():
    assert verdict_of(lines(start(), timeouts(RANKS, operation="COALESCED")))[0] == "transport-stall"
    log = lines(start(), timeouts([0, 1, 3]), timeout(2, operation="COALESCED", size=512))
    assert verdict_of(log) == ("collective-mismatch", [2])


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("158, pid=703, name=python, timeout error waiting for NV_UFLUSH_FB_FLUSH = 0x3", "replace-node"),
        ("154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", "replace-node"),
        ("94, pid=703, name=python, Contained: SM (0x1). RST: Yes, D-RST: No", "replace-node"),
        ("94, pid=703, name=python, Contained: SM (0x1). RST: No, D-RST: No", "retry"),
    ],
)
def test_an_xid_takes_the_node_out_only_if_the_gpu_needs_a_reset(text, action):
    verdict = report_of(with_xid(text)).verdict
    assert (verdict.cause, verdict.action) == ("gpu-hardware-fault", action)


def test_the_driver_taking_back_its_verdict_is_no_fault():
    text = "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
    assert verdict_of(with_xid(text))[0] != "gpu-hardware-fault"


def test_a_dump_signal_whose_counters_differ_either_way_shows_a_wait():
    log = lines(start(), timeouts([0, 1]), dump_signal(2, enqueued=12), dump_signal(3, enqueued=49))
    assert verdict_of(log) == ("rank-absent", [3])


def test_a_port_error_that_is_called_non_fatal_names_the_host():
    event = "node-1:72:82 [0] net_ib.cc:253 NCCL WARN NET/IB : mlx5_1:1 Got non-fatal async event: port error(10)"
    verdict = report_of(lines(start(), event, RETRIES)).verdict
    assert (verdict.cause, verdict.culprit_hosts, verdict.action) == ("infiniband-error", ["node-1"], "replace-node")


def test_a_missing_segment_is_not_cured_by_more_space():
    warning = "a:7:9 [1] misc/shmutils.cc:128 NCCL WARN Error while attaching to shared memory segment /dev/shm/nccl-a1 (size 96), error: No such file or directory (2)"
    remedies = " ".join(report_of(lines(start(False), warning)).findings[0].remedies)
    assert ("RemoveIPC" in remedies, "shm-size" in remedies) == (True, False)


def test_what_nccl_only_draws_attention_to_is_no_failure():
    notice = "a:7:9 [0] plugin/net.cc:201 (ncclNetPluginInit) NCCL ATTN Failed to initialize NET plugin Libfabric"
    assert verdict_of(lines(notice, start(), FINISHED))[0] == "healthy"
