"""Hands untrusted dumps to the capped child process of `plain_data`."""

import contextlib
import json
import subprocess
import sys
from typing import Any

from parsers.sources import plain_data
from parsers.sources.plain_data import HEADER, TOO_COSTLY, Unusable


class DumpLoader:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def load(self, raw: bytes, is_the_recorders: bool = True) -> Any:
        self._child = self._child or subprocess.Popen(
            [sys.executable, "-I", "-S", plain_data.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._child.stdin and self._child.stdout
        try:
            self._child.stdin.writelines([HEADER.pack(len(raw), is_the_recorders), raw])
            self._child.stdin.flush()
            answer = json.loads(self._child.stdout.readline())
        except (OSError, ValueError):
            self.close()
            raise Unusable(TOO_COSTLY) from None
        if isinstance(answer, str):
            raise Unusable(answer)
        return answer

    def close(self) -> None:
        if self._child:
            self._child.kill()
            with contextlib.suppress(OSError):
                self._child.communicate()
            self._child = None
