"""A job of two ranks on the CPU, which at its tenth step does what its first argument names."""

import os
import socket
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

LONG = 12  # Seconds: more than a stall and both looks at it.


def beat():
    while True:
        print(f"gpu0 holds {time.time() % 97:.1f} GB\n", end="", flush=True)
        time.sleep(0.5)


def ask_service():
    left, _right = socket.socketpair()
    left.recv(1)


def pause():
    while not Path("go").exists():
        time.sleep(1)


def save():
    def write(file):
        for _ in range(2 * LONG):
            file.write(bytes(4096))
            time.sleep(0.5)

    with Path("step_10.pt").open("wb", buffering=0) as file:
        (writer := threading.Thread(target=write, args=[file])).start()
        writer.join()


def evaluate():
    for batch in range(2 * LONG):
        print(f"validation accuracy so far {0.5 + batch % 7 / 100:.2f}\n", end="", flush=True)
        time.sleep(0.5)


def evaluate_in_silence():
    for _batch in range(2 * LONG):
        time.sleep(0.5)


def work_in_ways_that_show_no_stack():
    """One after the other, each for longer than a look."""
    top_level = f"until = time.time() + {LONG}\nwhile time.time() < until: time.sleep(0.3)"
    exec(compile(top_level, __file__, "exec"))
    (thread := threading.Thread(target=evaluate_in_silence)).start()
    thread.join()
    append_to_a_log(time.time() + LONG)


def append_to_a_log(until):
    while time.time() < until:
        with Path("train.log").open("a") as log:
            log.write("scored\n")
        time.sleep(1)


def poll():
    for _attempt in range(10_000):
        time.sleep(0.5)


class Stuck(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        return ask_service()


def load():
    next(iter(torch.utils.data.DataLoader(Stuck(), num_workers=1)))


def upload_for_ever():
    threading.Thread(target=time.sleep, args=[3600], name="uploader").start()


def train(rank):
    scene, words = sys.argv[1], sys.argv[2:]
    if "beat" in words:
        threading.Thread(target=beat, daemon=True).start()
    steps = 10_000 if scene == "lag" else 8 * LONG if scene == "nothing" else 20
    for step in range(1, steps + 1):
        if step == 10 and "timeout" in words:
            dist.distributed_c10d._set_pg_timeout(timedelta(seconds=3))
        if scene == "lag":
            time.sleep(1 if rank == 1 else 0.05)
        elif (step, rank) == (10, 1) and scene != "nothing":
            globals()[scene]()
        dist.all_reduce(torch.ones(1))
        if rank == 0:
            print(f"step {step}/{steps} loss {1 / step:.4f}\n", end="", flush=True)
        time.sleep(0.125)
    print("training finished\n", end="", flush=True)
    dist.destroy_process_group()


def spawned(index, port):
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=index, world_size=2)
    train(index)


if __name__ == "__main__":
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        train(dist.get_rank())
    else:
        torch.multiprocessing.spawn(spawned, [os.environ["PORT"]], nprocs=2)
