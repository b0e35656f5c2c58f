"""Runs the shell lines of docs/hooks.md as each platform would, with stand-ins for torchrun and the schedulers."""

import re
import shlex
import shutil
import subprocess
import sys
import uuid

import pytest
import yaml

from app.resources import SAMPLES
from tests.support.server import COMMAND, ROOT, environment

STAND_INS = {
    "torchrun": 'cat "$JOB_LOG"; touch started; [ -z "$JOB_HANGS" ] || exec sleep 100; exit "$JOB_EXIT"',
    "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "sbatch": 'while [ "$1" != --wrap ]; do shift; done; printf %s "$2" > queued.sh',
    "python3": f'exec {shlex.quote(sys.executable)} "$@"',
    # IMPATIENT cuts the waiting and retrying short, and changes nothing else.
    "ranklane": f'exec {shlex.join(COMMAND)} "$@" ${{IMPATIENT:+--wait 0 --retries 0}}',
    "curl": f"""
        [ -z "$IMPATIENT" ] && exec {shutil.which("curl")} "$@"
        url=${{*: -1}}
        exec {shutil.which("curl")} "${{@:1:$#-1}}" --retry 0 "${{url%&wait=*}}&wait=0"
    """,
}


def sample_log(name):
    (log,) = (path for path in (SAMPLES / name / "logs").iterdir() if path.suffix in (".log", ".out"))
    return log


def recipes(heading):
    section = (ROOT / "docs/hooks.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)


class Job:
    """Each platform's method returns the exit code that the platform would report. `output` gathers what was shown."""

    def __init__(self, folder, url, sample="cuda-oom", exit_code=7, **variables):
        if not shutil.which("curl"):
            pytest.skip("curl is not installed")
        self.folder, self.id = folder, uuid.uuid4().hex[:8]
        (folder / "bin").mkdir(parents=True)
        for name, script in STAND_INS.items():
            (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
            (folder / "bin" / name).chmod(0o755)
        self.env = environment({"base_url": url, "upload_token": "pipeline", "TMPDIR": folder, "NO_PROXY": "*"})
        self.env |= {"PATH": f"{folder / 'bin'}:{self.env['PATH']}", "no_proxy": "*"}
        self.env |= {"JOB_LOG": str(sample_log(sample)), "JOB_EXIT": str(exit_code), **variables}
        self._output = folder / f"slurm-{self.id}.out"

    @property
    def output(self):
        return self._output.read_text()

    def start(self, shell, script, **variables):
        with self._output.open("a") as output:
            return subprocess.Popen(
                [*shell.split(), "-c", script],
                cwd=self.folder,
                env=self.env | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run(self, shell, script, **variables):
        return self.start(shell, script, **variables).wait(110)

    def one_line(self):
        return self.run("sh -e", recipes("One line")[0])

    def github(self):
        train, diagnose = yaml.safe_load(recipes("GitHub Actions")[0])["steps"]
        shell, outputs = "bash -eo pipefail", self.folder / "outputs"
        code = self.run(shell, train["run"], GITHUB_OUTPUT=str(outputs))
        if code == 0:
            return code
        hook_code = self.run(
            shell,
            diagnose["run"],
            EXIT_CODE=outputs.read_text().strip().removeprefix("exit_code="),
            GITHUB_STEP_SUMMARY="summary.md",
            GITHUB_WORKFLOW="@nightly; <tests>",
            GITHUB_JOB="train",
            GITHUB_SERVER_URL="https://ci.example.com",
            GITHUB_REPOSITORY="team/model",
            GITHUB_RUN_ID="42",
        )
        return code if diagnose["continue-on-error"] else hook_code or code

    def gitlab(self):
        job = yaml.safe_load(recipes("GitLab CI")[0])["train"]
        code = self.run("bash -e", *job["script"])
        status = "failed" if code else "success"
        variables = {"CI_JOB_STATUS": status, "CI_JOB_NAME": "train", "CI_JOB_URL": "https://ci.example.com/jobs/42"}
        self.run("bash -e", *job["after_script"], **variables)
        return code

    def start_slurm(self, script=None):
        variables = {"SLURM_JOB_ID": self.id, "SLURM_JOB_NAME": "pre train", "SLURM_JOB_NUM_NODES": "2"}
        return self.start("bash", script or recipes("Slurm")[0], **variables)

    def slurm(self):
        return self.start_slurm().wait(110)

    def start_pod(self, nodes=1, index=0, uid=None):
        (container,) = yaml.safe_load(recipes("Kubernetes")[0])["spec"]["template"]["spec"]["containers"]
        variables = {"NODES": str(nodes), "JOB_UID": uid or self.id}
        assert {variable["name"] for variable in container["env"]} == set(variables)
        return self.start("bash", *container["args"], HOSTNAME=f"pretrain-{index}", **variables)

    def kubernetes(self):
        return self.start_pod().wait(110)


def linked(server, output):
    """The one diagnosis whose link the output shows."""
    (id,) = set(re.findall(rf"{re.escape(server.url)}/d/(\w+)", output))
    return server.http.get(f"/api/v1/diagnoses/{id}").raise_for_status().json()
