"""RANKLANE_NOTIFY, against a receiver on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.service.jobs import address, bearer, out_of_memory
from tests.support.jobs import lines, traceback
from tests.support.runs import nightly
from tests.support.server import Server, eventually, run_ranklane


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.notices = []
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, receiver):
    """Its first channel takes connections, and answers none for ten minutes."""
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ports = mute.getsockname()[1], receiver.server_port
        channels = "json://127.0.0.1:{}/channel-secret?rto=600, json://127.0.0.1:{}/".format(*ports)
        with Server(tmp_path_factory.mktemp("server"), notify=channels, NO_PROXY="*") as server:
            yield server


def notices_of(receiver, answer):
    return [notice for notice in receiver.notices if answer["id"] in notice["message"]]


def test_a_failure_is_announced_once_and_a_success_never(server, receiver):
    good, bad = (server.upload(nightly(1, fails=fails), name="nightly").json() for fails in (False, True))
    (notice,) = eventually(lambda: notices_of(receiver, bad))
    assert (notice["title"], notice["type"]) == ("nightly failed", "failure")
    assert notice["message"].startswith("Rank 3 ran out of") and notice["message"].endswith(bad["url"])
    assert "\nFix: " in notice["message"] and bad["delete_token"] not in notice["message"]

    server.http.post(address(bad, "/reanalyse"), headers=bearer(bad["delete_token"])).raise_for_status()
    server.stop()
    later = server.start().upload(out_of_memory()).json()
    eventually(lambda: notices_of(receiver, later))
    assert (len(notices_of(receiver, bad)), notices_of(receiver, good)) == (1, [])
    assert "channel-secret" not in server.log


def test_a_run_is_announced_when_its_last_part_has_come(server, receiver):
    server.upload({"node0.log": nightly(2, fails=True).split(b"[rank3]: Traceback")[0]}, run="r", parts=2, exit_code=1)
    answer = server.upload({"node1.log": lines(traceback("KeyError: 'labels'", 3)).encode()}, run="r").json()
    (notice,) = eventually(lambda: notices_of(receiver, answer))
    assert "KeyError" in notice["message"]


def test_log_text_mentions_nobody_and_links_nowhere(server, receiver):
    said = "ValueError: <!channel> @everyone <at>kim</at> [pay](https://evil.example)"
    answer = server.upload(lines(traceback(said, 1)).encode(), name="<!here> @here").json()
    (notice,) = eventually(lambda: notices_of(receiver, answer))
    text = notice["title"] + notice["message"].removesuffix(answer["url"])
    assert "everyone" in text and not any(live in text for live in ("@", "<", "](", "://"))


def test_a_mistaken_address_stops_the_start_and_is_not_repeated(tmp_path):
    result = run_ranklane("serve", "--port", 0, data_dir=tmp_path, notify="slak://channel-secret")
    assert (result.returncode, "address 1" in result.stderr, "channel-secret" in result.stderr) == (2, True, False)
