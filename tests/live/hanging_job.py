"""A stand-in for one node of a hung NCCL job, with no PyTorch: a launcher, and ranks that each have a data loader.

Like torchrun, the launcher ends every rank as soon as one dies. Like NCCL ranks, these answer on the recorder's pipe.
"""

import argparse
import ctypes
import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

PR_SET_NAME, PR_SET_PTRACER, ANY_TRACER = 15, 0x59616D61, ctypes.c_ulong(-1)
# For a test that kills the wrapper, which then cannot remove pipes of its own naming.
OWN_PIPES = {"TORCH_NCCL_DEBUG_INFO_PIPE_FILE": "pipe_"}
prctl = ctypes.CDLL(None).prctl


def serving_ras():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"SERVE_RAS": "1", "NCCL_RAS_ADDR": f"localhost:{free.getsockname()[1]}"}


def command(*ranks, world_size=4, stderr="inherit"):
    return [sys.executable, __file__, f"--world-size={world_size}", f"--stderr={stderr}", *map(str, ranks)]


def launch(options):
    ranks = []
    for local_rank, rank in enumerate(options.ranks):
        numbers = {"RANK": rank, "LOCAL_RANK": str(local_rank), "WORLD_SIZE": options.world_size}
        stderr = {"inherit": None, "pipe": subprocess.PIPE, "file": os.open(f"{rank}.err", os.O_CREAT | os.O_WRONLY)}
        ranks.append(
            subprocess.Popen(
                [sys.executable, __file__], env=os.environ | numbers, stderr=stderr[options.stderr], process_group=0
            )
        )
    while all(rank.poll() is None for rank in ranks):
        if not all(Path(f"{rank}.pid").exists() for rank in options.ranks):
            print("starting", flush=True)
        time.sleep(0.05)
    for rank in ranks:
        rank.terminate()
    sys.exit(1)


def answer_recorder_pipe(pipe, rank):
    while Path(pipe).read_bytes():
        status = {"0": {"last_enqueued_collective": time.time_ns()}} if "RECORDER_MOVES" in os.environ else {}
        dump = {"version": "2.10", "entries": [], "pg_config": {}, "pg_status": status}
        Path(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + rank).write_bytes(pickle.dumps(dump, protocol=2))
        print("[W101 00:00:00.0 ProcessGroupNCCL.cpp:1] Dump signal received through pipe", end="", file=sys.stderr)
        time.sleep(0.05)
        print(file=sys.stderr)


def serve_ras(listener):
    """With `RAS_MOVES`, each report has a higher count than the last."""
    for number in itertools.count(100, 1 if "RAS_MOVES" in os.environ else 0):
        with listener.accept()[0] as client:
            asked = client.makefile().readline().strip()
            client.sendall(f"Job summary for {asked}\n  3 ranks have launched up to operation {number}\n".encode())


def read_shard():
    time.sleep(600)


def average_gradients():
    time.sleep(600)


def train(rank):
    prctl(PR_SET_PTRACER, ANY_TRACER, 0, 0, 0)
    if os.fork() == 0:
        time.sleep(600)
        return
    prctl(PR_SET_NAME, b"pt_nccl_watchdg", 0, 0, 0)
    if stem := os.environ.get("TORCH_NCCL_DEBUG_INFO_PIPE_FILE"):
        os.mkfifo(pipe := f"{stem}{rank}.pipe")
        threading.Thread(target=answer_recorder_pipe, args=(pipe, rank), daemon=True).start()
    if "SERVE_RAS" in os.environ and os.environ["LOCAL_RANK"] == "0":
        listener = socket.create_server(("127.0.0.1", int(os.environ["NCCL_RAS_ADDR"].rpartition(":")[2])))
        threading.Thread(target=serve_ras, args=[listener], daemon=True).start()
    Path(f"{rank}.new").write_text(str(os.getpid()))
    Path(f"{rank}.new").rename(f"{rank}.pid")
    read_shard() if rank == "2" else average_gradients()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("ranks", nargs="*")
    parser.add_argument("--world-size")
    parser.add_argument("--stderr")
    options = parser.parse_args()
    launch(options) if options.ranks else train(os.environ["RANK"])
