"""A real `ranklane serve` on loopback.

    with Server(tmp_path, token="secret") as server:      # keywords are RANKLANE_* settings, in lower case
        answer = server.upload({"job.log": b"..."}, name="pretrain").json()
        server.http.get(f"/d/{answer['id']}")              # an httpx.Client; server.url is its address

`kill` is SIGKILL, and `start` brings the server back on the same port and data.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", str(ROOT / "app/cli/launcher.py")]
DIAGNOSES = "/api/v1/diagnoses"


def environment(settings):
    """Without the developer's own settings and cloud credentials. A name in upper case is passed as it is."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("RANKLANE_", "AWS_"))}
    given = {name if name.isupper() else f"RANKLANE_{name.upper()}": str(value) for name, value in settings.items()}
    return kept | given


def run_ranklane(*arguments, **settings):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=120)


def eventually(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.05)
    return value


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


class Process:
    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = Path(settings.setdefault("data_dir", self.folder / "data"))
        self.settings = {"workers": 1} | settings
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        """Standard error, of every start."""
        return (self.folder / "stderr").read_text()

    def launch(self, *arguments):
        with (self.folder / "stdout").open("w") as stdout, (self.folder / "stderr").open("a") as stderr:
            self.process = subprocess.Popen(
                [*COMMAND, *arguments],
                env=environment(self.settings),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        if self.process and self.process.poll() is None:
            for process in [self.process, *self.analysts()]:
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()

    def analysts(self):
        """The worker processes."""
        found = []
        with suppress(psutil.Error):
            for child in psutil.Process(self.process.pid).children():
                with suppress(psutil.Error):
                    found += [child] if "--multiprocessing-fork" in child.cmdline() else []
        return found


class Worker(Process):
    def start(self):
        self.launch("worker")
        return self


class Server(Process):
    port = 0
    url = http = None

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        self.launch("serve", "--port", str(self.port))
        self.port = httpx.URL(eventually(self._announced).partition("\n")[0].split()[-1]).port
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = self.http or httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.http.get("/healthz").raise_for_status()
        return self

    def _announced(self):
        assert self.process.poll() is None, self.log
        line = (self.folder / "stdout").read_text()
        return line.endswith("\n") and line

    @property
    def printed_token(self):
        return (self.folder / "stdout").read_text().split()[-1]

    def upload(self, files, *, headers=None, **params):
        """`files` is a folder, a log's bytes, or a dict of names and contents."""
        files = (
            files_in(files) if isinstance(files, Path) else {"job.log": files} if isinstance(files, bytes) else files
        )
        parts = [("files", part) for part in files.items()]
        return self.http.post(DIAGNOSES, files=parts, params=params, headers=headers)

    def settled(self, id):
        """The diagnosis, once it is no longer pending."""
        answer = self.http.get(f"{DIAGNOSES}/{id}", params={"wait": 110}).raise_for_status().json()
        assert answer["status"] != "pending", self.log
        return answer
