"""Every sign in the catalogue has a simulated job here that shows it, with the line that decides and the fix."""

import re

import pytest

from app.catalogue import ENTRIES
from app.diagnosis import diagnose_paths
from app.resources import SAMPLES
from tests.support.backends import ON_THE_GPU, XLA_STUCK, ray_report, sglang, sglang_watchdog, vllm, vllm_gave_up
from tests.support.hangs import (
    BACKWARD,
    BARRIER,
    C10D,
    INTERRUPT,
    LIB,
    LIGHTNING,
    LOADER,
    RANKS,
    STD,
    ZERO_3,
    absent,
    apart,
    connected,
    dump,
    limit,
    loader_worker,
    raised,
    said,
    start,
    thread,
)
from tests.support.jobs import OOM, lines, report_of, steps, timeout, timeouts

BATON = [f"{LIB}torch/utils/file_baton.py:wait"]
FILE_LOCK = [f"{LIB}filelock/_api.py:acquire"]
GATHER = [f"{C10D}:all_gather"]
FETCH = [*GATHER, f"{LIB}deepspeed/runtime/zero/partitioned_param_coordinator.py:fetch_sub_module"]
GUESS = "[rank1]:[W314 08:51:00.1 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0 Rank 1]  using GPU 1 to perform barrier as devices used by this process are currently unknown."
ACCOUNT = f"{OOM} GPU 2 has a total capacity of 80.00 GiB of which 1.00 GiB is free. "
CALLOC = "RuntimeError: Failed to CUDA calloc 6291456 bytes"
LOST = "RuntimeError: level_zero backend failed with error: 20 (UR_RESULT_ERROR_DEVICE_LOST)"
UNUSED = "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one."


def bar(label, rank=2):
    return [f"[rank{rank}]:{label}: {n}%|#  | {n}/100 [{n:02}:00<60:00, 60.0s/it]" for n in (1, 5, 10)]


def failed(error, frames=(), trained=True, more=()):
    return lines(start(trained), raised(2, frames, error), more)


def on_the_second_node(error):
    hosts = (f"rank={rank} world_size=4 host=node-{rank // 2}" for rank in RANKS)
    return lines(hosts, raised(2, [], error), raised(3, [], error))


def will_not_exit(frames, *printed, beside=()):
    log = lines(start(), printed, "2026-03-14 08:56:00 Training finished", limit())
    return {"job.log": log} | {f"stack.rank{rank}.txt": dump(rank, frames, beside) for rank in RANKS if frames}


def interrupted(frames, *printed):
    return lines(start(False), printed, INTERRUPT, *(raised(rank, frames, "KeyboardInterrupt") for rank in RANKS))


def gathers(*printed):
    sizes = (timeout(rank, operation="_ALLGATHER_BASE", size=64 if rank == 1 else 512) for rank in RANKS)
    return lines(ZERO_3, printed, start(), *sizes)


# The sign: the logs, what the first line of evidence holds, and what the first remedy holds.
SHOWN = {
    "wandb asks for a login": (absent(f"wandb: Enter your choice: {timeout(1, size=1)[0]}", rank=0), "Enter your", "WANDB_API_KEY"),
    "wandb retries its connection": (absent("wandb: Network error (ReadTimeout), entering retry loop.", rank=0), "retry loop", "WANDB_MODE=offline"),
    "A stack inside wandb": (absent(frames=[f"{STD}threading.py:wait", f"{LIB}wandb/sdk/wandb_run.py:finish"]), "wandb_run", "offline"),
    "A prompt or a debugger waits for input": (absent(said(2, "Run the custom code? [y/N]")), "[y/N]", "keyboard"),
    "A stack that waits for an extension's build lock": (absent(frames=BATON), "file_baton", "-name lock -delete"),
    "The Hugging Face cache reports a lock that it cannot get": (absent(said(2, "Still waiting to acquire lock on /hf/a.lock (elapsed: 9.1 seconds)")), "a.lock", "HF_HUB_OFFLINE"),
    "A stack that waits for a file lock in a download": (absent(frames=[*FILE_LOCK, f"{LIB}huggingface_hub/file_download.py:hf_hub_download"]), "filelock", "before the job"),
    "A stack that waits for another file lock": (absent(frames=FILE_LOCK), "filelock", "lslocks"),
    "A loader's worker waits for a lock": (absent(frames=LOADER, more=[loader_worker(f"{STD}logging/__init__.py:acquire", "/w/data.py:__getitem__")]), "acquire", "spawn"),
    "A loader that waits, and its worker's stack": (absent(frames=LOADER, more=[loader_worker("/w/data.py:decode")]), "_try_get_data", "`decode (data.py"),
    "A loader that waits for its workers": (absent(frames=LOADER), "_try_get_data", "num_workers=0"),
    "Building an extension": (absent(frames=[f"{LIB}torch/utils/cpp_extension.py:_run_ninja_build"]), "ninja", "before the job"),
    "Compiling or autotuning": (absent(frames=[f"{LIB}triton/runtime/autotuner.py:_bench"]), "autotuner", "Warm"),
    "Autotuning by a process that gives no rank, before any step": (absent("AUTOTUNE mm(8x8, 8x8)", trained=False), "AUTOTUNE", "Warm"),
    "Downloading": (absent(said(2, "Downloading the backbone")), "backbone", "before the job"),
    "Tokenizing or otherwise preparing data": (absent(bar("Map"), trained=False), "10/100", "before the job"),
    "A save that is slow, and advances": (absent(said(2, "Saving model to /c/step_5", *(f"wrote model-0{n}-of-09.safetensors" for n in (1, 2, 3)))), "/c/step_5", "longer timeout"),
    "A save that was begun, and never ended": (absent(said(2, "Saving checkpoint to /my ckpt/step_5")), "Saving", "storage"),
    "An upload, or a call to a tracker": (absent(said(2, "uploading the samples")), "uploading", "background"),
    "A stack that waits on the network": (absent(frames=[f"{STD}ssl.py:read", "/w/train.py:ask"]), "ssl.py", "`ask (train.py"),
    "Evaluating, while the others wait": (absent(said(2, "running validation")), "validation", "every rank"),
    "Scoring an evaluation that has been run": (absent("[rank2]:Validation: 100%|##| 9/9 [00:09<00:00, 1.0it/s]", said(2, "Evaluating boxes")), "boxes", "predictions"),
    "Generating, while the others wait": (absent(said(2, "generating previews")), "previews", "all ranks"),
    "Loading a checkpoint": (absent(frames=[f"{LIB}torch/serialization.py:load"], trained=False), "serialization", "own disk"),
    "Reading data": (absent(frames=["/w/data.py:read_shard"]), "read_shard", "same seed"),
    "Any other loop of its own, still advancing": (absent(bar("kmeans")), "kmeans", "Share"),
    "A stack that waits for a child process": (absent(frames=[f"{STD}subprocess.py:wait"]), "subprocess", "timeout="),
    "A stack that waits for a lock, a queue or a thread": (absent(frames=[f"{STD}queue.py:get"]), "queue.py", "never answers"),
    "Its stack did not move while `ranklane run` looked": (absent("ranklane: no stack moved in 20 s of looking", frames=["/w/train.py:ask"]), "ask", "time limit"),
    "A collective beneath `rank_zero_only`": (apart([*GATHER, "/w/train.py:report", f"{LIB}lightning_utilities/core/rank_zero.py:wrapped_fn"]), "wrapped_fn", "@rank_zero_only"),
    "Lightning reduces a metric that only some ranks logged": (apart([*BARRIER, f"{LIB}lightning/fabric/utilities/distributed.py:_sync_ddp", f"{LIB}lightning/pytorch/trainer/connectors/logger_connector/result.py:update"], BACKWARD), "_sync_ddp", "self.log"),
    "One rank saves, and the save needs all of them": (apart([*GATHER, f"{LIB}torch/distributed/fsdp/_state_dict_utils.py:_hook", f"{LIB}torch/nn/modules/module.py:state_dict"]), "in state_dict", "`state_dict()` on every rank"),
    "One rank evaluates, and the evaluation needs all of them": (apart([*GATHER, f"{LIB}transformers/trainer.py:evaluate"]), "in evaluate", "trainer.evaluate()"),
    "One rank evaluates through the DDP wrapper": (lines(start(), said(0, "validating"), timeout(0, operation="BROADCAST"), timeouts([1, 2, 3], size=1)), "validating", "model.module"),
    "Some ranks still generate under ZeRO-3 or FSDP, and others are done": (apart([f"{C10D}:all_reduce"], [*FETCH, f"{LIB}transformers/generation/utils.py:generate"]), "generate", "synced_gpus=True"),
    "One rank skipped a batch that ran out of memory": (apart(BARRIER, BACKWARD, 3, printed=said(3, "OOM, skipping", at="08:52:30")), "OOM", "together"),
    "One rank skipped a batch whose loss was NaN": (apart(BARRIER, BACKWARD, 3, printed=said(3, "non-finite loss, batch dropped", at="08:52:30")), "non-finite", "isfinite"),
    "One rank skipped a batch for another reason": (apart(BARRIER, BACKWARD, 3, printed=said(3, "no labels, skipping batch", at="08:52:30")), "no labels", "together"),
    "One rank stopped early": (apart(BARRIER, BACKWARD, 3, printed=said(3, "early stopping")), "early stopping", "decision to stop"),
    "One rank's data ran out": (apart(BARRIER, BACKWARD, 3, printed=[LIGHTNING, *said(3, "stream exhausted")]), "exhausted", "limit_train_batches"),
    "One rank's data ends first": (apart(BARRIER, BACKWARD, 3, printed=said(3, "through after 41 batches")), "41 batches", "Join"),
    "One rank is at a barrier, and the rest are in a step": (apart(BARRIER, BACKWARD, 3), "[rank3]", "If it follows the loop"),
    "One rank is in a step, and all the rest are at a barrier": (apart(BACKWARD, BARRIER, 3), "[rank3]", "same number of batches"),
    "Two threads of one process are in collectives": ({f"stack.rank{r}.txt": dump(r, BARRIER, thread([*GATHER, f"{STD}threading.py:run"], "saver")) for r in RANKS}, "all_gather", "group of its own"),
    "Different all-gathers under ZeRO-3, in a mixture of experts": (gathers("8 experts a layer"), "NumelIn=64,", "set_z3_leaf_modules"),
    "Different all-gathers under ZeRO-3 or FSDP": (gathers(), "NumelIn=64,", "dummy input"),
    "Every rank is in a blocking `send`": (apart([f"{C10D}:send", "/w/pp.py:up"], [f"{C10D}:send"]), "pp.py", "batch_isend_irecv"),
    "Every rank is in a blocking `recv`": (apart([f"{C10D}:recv", "/w/pp.py:up"], [f"{C10D}:recv"]), "pp.py", "batch_isend_irecv"),
    "Parameters that earlier steps had used": (failed(UNUSED, more=["[rank2]: Parameter indices which did not receive grad for rank 2: 6 7"]), "6 7", "every step"),
    "Lightning's own check": (failed("RuntimeError: It looks like your LightningModule has parameters that were not used"), "LightningModule", "Freeze"),
    "`destroy_process_group` blocks, in a job that captured CUDA graphs": (will_not_exit([f"{C10D}:destroy_process_group"], "captured the CUDA graph"), "destroy_process_group", "Release"),
    "A stack in DeepSpeed's exit handler": (will_not_exit([*FILE_LOCK, f"{LIB}deepspeed/ops/transformer/inference/triton/matmul_ext.py:put"]), "matmul_ext", "TRITON_CACHE_DIR"),
    "DeepSpeed warns that its Triton cache is on NFS": (will_not_exit([], "Warning: The cache directory for DeepSpeed Triton autotune, /h/.triton, appears to be on an NFS system."), "NFS", "TRITON_CACHE_DIR"),
    "The interpreter waits for a thread that the stacks name": (will_not_exit([f"{STD}threading.py:_shutdown"], beside=thread(["/w/up.py:send"], "uploader")), "up.py", "daemon"),
    "The interpreter waits for a thread or a child": (will_not_exit([f"{STD}threading.py:_shutdown"]), "_shutdown", "daemon"),
    "Other work was begun after training": (will_not_exit(["/w/train.py:run_test"]), "run_test", "stack"),
    "The guess is not the local rank": (lines("rank=1 local_rank=0 world_size=2", GUESS, "building the model", "and the loader"), "using GPU 1", "set_device"),
    "AITER waits for its baton": (lines(start(False), "[aiter] waiting for baton release at /b/lock_moe;id", limit()), "baton", "rm '/b/lock_moe;id'"),
    "FlashInfer waits for its lock": (interrupted([*FILE_LOCK, f"{LIB}flashinfer/jit/core.py:build_and_load"]), "flashinfer", ".cache/flashinfer"),
    "Megatron's fused kernels never load": (lines(start(False), "> compiling and loading fused kernels ...", limit()), "fused", "fused_kernels/build/lock"),
    "PyTorch names its extensions' folder, and builds nothing": (interrupted(BATON, "Using /h/ext as PyTorch extensions root..."), "file_baton", "find /h/ext "),
    "The kernel logs an IOMMU page fault": ({"job.log": lines(connected()), "dmesg.txt": "[  91.000001] nvidia 0000:01:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x1]\n"}, "IO_PAGE_FAULT", "amd_iommu=off"),
    "RCCL misses `iommu=pt`": (lines('a:70:70 [0] init.cc:1 NCCL WARN Missing "iommu=pt" from kernel command line', connected()), "iommu=pt", "iommu=pt"),
    "Every rank loses its Intel GPU": (lines(start(False), *(raised(r, [f"{LIB}torch/xpu/__init__.py:synchronize"], LOST) for r in RANKS)), "DEVICE_LOST", "CCL_ALLREDUCE=ring"),
    "GPUDirect RDMA is forced between hosts": (lines("a:70:80 [0] NCCL INFO NCCL_NET_GDR_LEVEL set by environment to SYS", connected("ab", "NET/IB/0/GDRDMA")), "GDR_LEVEL", "unset NCCL_NET_GDR_LEVEL"),
    "Hosts are connected by GPUDirect RDMA": (lines(connected("ab", "NET/IB/0/GDRDMA")), "GDRDMA", "GDR_LEVEL=LOC"),
    "The GPUs of one host are connected peer-to-peer": (lines(connected()), "P2P/IPC", "NCCL_P2P_DISABLE=1"),
    "The GPUs of one host are connected through shared memory": (lines(connected(via="SHM/direct/direct"), timeouts([0, 1], sequence=1)), "SHM", "NCCL_SHM_DISABLE=1"),
    "Another process holds much of the GPU": (failed(f"{ACCOUNT}Process 9 has 50.00 GiB memory in use. Including non-PyTorch memory, this process has 29.00 GiB memory in use."), "Process 9", "other process"),
    "Enough is reserved, but in pieces": (failed(f"{ACCOUNT}Of the allocated memory 60.00 GiB is allocated by PyTorch, and 18.00 GiB is reserved by PyTorch but unallocated."), "18.00 GiB", "expandable_segments"),
    "CUDA or NCCL finds no room as it sets up": (failed(CALLOC, trained=False), "calloc", "nvidia-smi"),
    "NCCL finds no room later": (failed(CALLOC), "calloc", "before training"),
    "It runs out while it loads a checkpoint": (failed(OOM, [f"{LIB}torch/serialization.py:load"]), "out of memory", "map_location"),
    "It runs out while it evaluates": (failed(OOM, ["/w/train.py:evaluate"]), "out of memory", "no_grad"),
    "An Intel GPU is lost": (failed(LOST), "DEVICE_LOST", "dmesg"),
    "A kernel's assertion on an index or a label": (lines(start(), "Loss.cu:250: nll: block: [0,0,0], thread: [3,0,0] Assertion `t >= 0 && t < n_classes` failed.", raised(2, [], "RuntimeError: CUDA error: device-side assert triggered")), "n_classes", "labels"),
    "Libfabric aborts a process that forks": (lines(start(False), "to the fork() system call to create a child process.", "the libfabric EFA provider is operating in", "srun: error: a: task 2: Aborted"), "fork()", "FI_EFA_FORK_SAFE=1"),
    "A checkpoint cannot be read": (failed("RuntimeError: PytorchStreamReader failed reading zip archive", [f"{LIB}torch/serialization.py:load"], trained=False), "zip archive", "the one before"),
    "A file is missing, but not on the first node": (on_the_second_node("FileNotFoundError: /cache/index.npy"), "index.npy", "all nodes share"),
    "A module is missing, but not on the first node": (on_the_second_node("ModuleNotFoundError: No module named 'apex'"), "apex", "on node-1"),
    "The data runs out before the steps do": (failed("StopIteration"), "StopIteration", "no more steps"),
    "The Hugging Face Hub is out of reach": (failed("huggingface_hub.errors.LocalEntryNotFoundError: not cached"), "LocalEntry", "HF_HOME"),
    "It is raised in a dataset": (failed("KeyError: 'label'", ["/w/data.py:__getitem__", f"{LIB}torch/utils/data/_utils/fetch.py:fetch"]), "KeyError", "`__getitem__ (data.py"),
    "`NCCL_IB_GID_INDEX` is set, on an NCCL that chooses it itself": (lines("NCCL version 2.27.5+cuda12.9", "a:7:7 [0] NCCL INFO NCCL_IB_GID_INDEX set by environment to 3.", "a:7:9 [0] ibvwrap.cc:1 NCCL WARN Call to ibv_modify_qp failed with 61 No data available"), "GID_INDEX", "unset NCCL_IB_GID_INDEX"),
    "DeepGEMM compiles while its peers wait": (sglang_watchdog((), sglang(1, "Entering DeepGEMM JIT Pre-Compile session.")), "DeepGEMM", "compile_deep_gemm"),
    "A worker's last line is about compiling": (vllm_gave_up(vllm("Building JIT module fused_moe", "Worker_TP1")), "fused_moe", "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"),
    "The workers' stacks all stand at one place": (sglang_watchdog([ON_THE_GPU] * 4), "event_loop", "back end"),
    "DeepEP names the peer that it waited for": (lines(start(), "DeepEP timeout for dispatch receive, rank 1, local_expert_idx 3, src_rank 6"), "src_rank 6", "rank 6"),
    "HCCL's peers do not connect in time": (lines(start(False), *(raised(r, [], "RuntimeError: EI0006: Getting socket times out.") for r in RANKS)), "EI0006", "HCCL_CONNECT_TIMEOUT"),
    "Most workers do not call Ray Train's `report`": (lines(start(), ray_report([1, 2, 3])), "report", "every worker"),
    "XLA's threads wait for each other": (lines(start(), XLA_STUCK), "may be stuck", "JAX_LOG_COMPILES"),
    "EFA never gets an answer from a peer": (lines("a:7:9 [0] void log(void*, fid_cq*):1047 NCCL WARN NET/OFI Request 0x7f (cm) completed with error: err: 113, flags: 2, strerror: Unreachable remote"), "err: 113", "security group"),
    "InfiniBand and RoCE adapters are mixed": (lines("a:7:9 [1] net_ib.cc:1688 NCCL WARN NET/IB : Remote RoCE device is incompatible with the local [0]mlx5_0:1/IB."), "RoCE", "NCCL_IB_HCA"),
    "Multi-node NVLink has no IMEX channel": (lines("a:7:9 [0] mnnvl.cc:63 NCCL WARN MNNVL (cliqueSize 4) is available but not working on this system."), "MNNVL", "IMEX"),
}  # fmt: skip
SIGNS = [sign for entry in ENTRIES for sign in entry.signs]


def sentences_in(text):
    return len(re.findall(r"[.?!](?: |$)", re.sub("`[^`]*`", "", text)))


def said_by(report):
    return " ".join([report.verdict.why, *(remedy for finding in report.findings for remedy in finding.remedies)])


@pytest.mark.parametrize("sign", SHOWN)
def test_a_sign_gives_the_why_the_deciding_line_and_the_fix(sign):
    logs, line, fix = SHOWN[sign]
    report = report_of(logs)
    finding = report.findings[0]
    assert finding.sign == sign, (report.verdict.cause, report.verdict.why)
    assert line in finding.evidence[0].text
    assert fix in finding.remedies[0]
    assert sentences_in(report.verdict.why) == 1
    assert not re.search(r"\{\w+\}", said_by(report).replace("${", ""))


def test_every_sign_has_a_job_here():
    assert {sign.shows for sign in SIGNS} - {""} == set(SHOWN)


def test_a_first_remedy_is_two_sentences_at_most():
    firsts = [fix.text for sign in SIGNS for fix in (sign.fix, *sign.fixes.values()) if fix]
    reports = (diagnose_paths([logs]) for logs in SAMPLES.glob("*/logs"))
    firsts += (advice.text for report in reports for advice in report.findings[0].advice[:1])
    assert [text for text in firsts if sentences_in(text) > 2] == []


@pytest.mark.parametrize(
    "logs",
    [
        absent(),
        absent(said(2, "Saving checkpoint to /c/step_5", "Saved checkpoint to /c/step_5"), earlier=said(1, "Saved checkpoint to /c/step_5")),
        absent(earlier=[*said(2, "running validation", at="08:52:10"), *steps(6, 8, prefix="[rank0]:")]),
        absent("wandb: Network error (ReadTimeout), entering retry loop.", steps(6, 8, prefix="[rank0]:"), rank=0),
        absent("wandb: Network error (ReadTimeout), entering retry loop.", "wandb: Network error resolved after 0:00:08", rank=0),
        absent("running validation"),
    ],
    ids=["no word", "a save that ended", "an old evaluation", "an old retry", "a retry that worked", "rank 0's line, and rank 2 absent"],
)  # fmt: skip
def test_where_the_logs_do_not_show_why_it_leads_with_an_experiment(logs):
    report = report_of(logs)
    assert (report.verdict.cause, report.verdict.why, report.verdict.phase) == ("rank-absent", "", "")
    assert report.findings[0].advice[0].kind == "learn"
    assert "; if " in report.findings[0].advice[0].text


def test_a_line_in_unknown_words_is_quoted_and_gives_no_phase():
    verdict = report_of(absent(said(2, "Ich räume auf"))).verdict
    assert ("Ich räume auf" in verdict.why, "after step 5" in verdict.why, verdict.phase) == (True, True, "")


def test_it_works_where_only_rank_0_prints_and_gives_no_rank():
    log = lines("world_size=4", steps(), "2026-03-14 08:55:01,000 INFO Evaluating", timeouts([1, 2, 3], size=1))
    verdict = report_of(log).verdict
    assert (verdict.culprit_ranks, verdict.phase) == ([0], "evaluating")


def test_a_stack_outweighs_a_line_that_it_has_moved_on_from():
    logs = absent("wandb: Network error (ReadTimeout), entering retry loop.", frames=LOADER, rank=0)
    assert report_of(logs).verdict.phase == "loading"


def test_only_a_thread_that_the_main_one_waits_for_counts():
    saver = thread([f"{LIB}torch/serialization.py:save", f"{STD}threading.py:run"], "saver")
    tracker = thread([f"{STD}threading.py:wait", f"{LIB}wandb/sdk/mailbox.py:poll"], "wandb")
    waiting = absent(frames=[f"{STD}concurrent/futures/_base.py:result"], more=[tracker, saver])
    assert report_of(waiting).verdict.phase == "saving"
    assert report_of(absent(frames=["/w/train.py:spin"], more=[tracker, saver])).verdict.phase == ""


def test_ranks_that_all_evaluate_are_not_told_to_evaluate_on_every_rank():
    report = report_of(absent(*(said(rank, "running validation") for rank in RANKS)))
    assert report.verdict.phase == "evaluating"
    assert "Evaluate on every rank" not in said_by(report)


def test_a_longer_timeout_is_offered_only_for_work_that_advanced():
    assert "timeout" not in said_by(report_of(absent(said(2, "Tokenizing the corpus"), trained=False)))
    assert "timedelta(hours=3)" in said_by(report_of(absent(bar("Map"), trained=False)))
    assert "DDPStrategy(timeout" in said_by(report_of(absent(LIGHTNING, bar("Map"), trained=False)))


@pytest.mark.parametrize(
    ("logs", "ruled_out"),
    [
        (apart([*FETCH, "/w/train.py:validate"]), "model.module"),
        (gathers(), "pad"),
        (SHOWN["Another process holds much of the GPU"][0], "batch"),
        (apart(BACKWARD, BACKWARD), "DEBUG=DETAIL"),
        (lines(start(), "a:7:9 [0] x.c:1 NCCL WARN NET/OFI Request 0x7f completed with error. RC: 103."), "NCCL_IB|ibstat|mlx5"),
        (lines("RuntimeError: The server socket has failed to listen on any local network address. port: 29500, useIpv6: 0, code: -98, name: EADDRINUSE, message: address already in use"), "RANDOM"),
        (lines(start(), limit("08:55:30")), "signal=USR1"),
        (lines("NCCL version 2.27.5+cuda12.9", start(), timeout(1)), "ncclras"),
        (lines(start(), limit()), "more time"),
    ],
)  # fmt: skip
def test_advice_that_the_logs_rule_out_or_that_harms_is_left_out(logs, ruled_out):
    report = report_of(logs)
    assert report.findings[0].remedies
    assert not re.search(ruled_out, said_by(report))


def test_a_process_that_lists_itself_in_a_container_is_no_other_process():
    error = (
        f"{ACCOUNT}Process 9 has 79.00 GiB memory in use. Of the allocated memory 77.00 GiB is allocated by PyTorch."
    )
    assert "batch size" in report_of(failed(error)).findings[0].remedies[0]


def test_a_bare_timeout_at_the_start_offers_shared_memory_and_p2p():
    early, late = (said_by(report_of(lines(start(trained), timeout(1, sequence=3)))) for trained in (False, True))
    assert ("/dev/shm" in early, "NCCL_P2P_DISABLE" in early) == (True, True)
    assert ("/dev/shm" in late, "NCCL_P2P_DISABLE" in late) == (False, False)
