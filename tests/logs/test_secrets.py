import json
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.resources import SAMPLES
from parsers.secrets import StreamMasker, mask_data, mask_lines, mask_text
from tests.logs.fakes import hugging_face_token, noise, private_key

HEX = noise(40, "0123456789abcdef")
ISSUED = [
    hugging_face_token(),
    "wandb_v1_" + noise(70),
    "ghp_" + noise(36),
    "github_pat_" + noise(22) + "_" + noise(59),
    "glpat-" + noise(20),
    "AKIA" + noise(16, string.ascii_uppercase),
    "AIza" + noise(35),
    "ya29." + noise(90),
    "sk-" + noise(48),
    "sk-ant-api03-" + noise(10) + "-" + noise(70),
    "xoxb-" + noise(12, string.digits) + "-" + noise(24),
    "nvapi-" + noise(64),
    ".".join(["eyJ" + noise(20), "eyJ" + noise(50), noise(43)]),
]
PLACED = [
    ("WANDB_API_KEY={}", HEX),
    ("+ wandb login --relogin {}", HEX),
    ("    wandb.login(key='{}')", HEX),
    ("export AWS_SECRET_ACCESS_KEY={} AWS_REGION=eu-west-1", noise(20) + "/+" + noise(18)),
    ("aws_secret_access_key = {}", noise(40)),
    ("DB_PASSWORD={}", "p@ss,w;rd&x!9"),
    ("PGPASSWORD={} psql", "1234"),
    ("DB_PASS={}", "hunter2"),
    ("DB_PASSWORD={}", "{:hunter2"),
    ("api_keys={}", f"{noise(20)},{noise(21)}"),
    ("Using API key: {}", HEX),
    ("machine api.example.com login user password {}", HEX),
    ('{{"auths": {{"registry.example.com": {{"auth": "{}"}}}}}}', noise(22) + "=="),
    ("MY_SECRET={}", "topsecret"),
    ("MY_SERVICE_TOKEN={}", "opensesame"),
    ("HF_TOKEN_WRITE={}", "opensesame"),
    ("STORAGE_KEY={}", noise(12)),
    ("SECRET_KEY_BASE: {}", noise(12)),
    ('declare -x API_TOKEN="{}"', "two words"),
    ("\x1b[32mAPI_TOKEN\x1b[0m=\x1b[1m{}\x1b[0m", noise(12)),
    ("  password: {}", "swordfish"),
    ("Namespace(lr=0.1, hub_token='{}', seed=1)", noise(9)),
    ("Config(seed=1, api_key={}, lr=0.1)", noise(30)),
    ("env: {{'CLIENT_SECRET': '{}', 'RANK': '0'}}", "it, works"),
    ('{{"accessToken": "{}"}}', noise(30)),
    ('{{"log": "{{\\"apiKey\\": \\"{}\\"}}"}}', noise(30)),
    ('os.environ["HF_TOKEN"] = "{}"', noise(30)),
    ('{{"name": "HF_TOKEN", "value": "{}"}}', noise(30)),
    ("    - name: WANDB_API_KEY\n      value: {}", HEX),
    ("  wandb_api_key ................... {}", HEX),
    ("python train.py --hf-token {} --lr 3e-4", noise(30)),
    ("python train.py --token={} --lr 3e-4", noise(30)),
    ("['train.py', '--api_key', '{}', '--lr']", noise(30)),
    ("Authorization: Bearer {}", noise(30)),
    ("Authorization: Bearer {}", "let!me#in"),
    ("headers={{'authorization': 'Basic {}'}}", noise(22) + "=="),
    ("sending bearer {} now", noise(30)),
    ("X-Api-Key: {}", noise(30)),
    ("Cookie: {}", f"session={noise(20)}; csrf={noise(10)}"),
    ("postgresql://trainer:{}@db.internal:5432/runs", "hunter2"),
    ("redis://:{}@10.0.0.1:6379/0", "p@ss@w0rd"),
    ("s3://trainer:{}@bucket/ckpt", "pass/w0rd"),
    ("git clone https://{}@example.com/a/b.git", HEX),
    ("curl -sS -u admin:{} https://example.com", "hunter2"),
    ("docker login -u me -p {} registry.example.com", "hunter2"),
    ("https://b.example.com/ckpt.pt?X-Amz-Expires=60&X-Amz-Signature={}&x-id=Get", HEX),
    ("https://b.example.com/ckpt.pt?X-Amz-Security-Token={}&x-id=Get", noise(20) + "%2F" + noise(30)),
    ("https://b.example.com/ckpt.pt?X-Goog-Credential={}&x-id=Get", "me%40project%2F2026"),
    ("https://a.example.com/c/ckpt.pt?sv=2024&sig={}", noise(40) + "%3D"),
    ("https://example.com/data?token={}&page=2", noise(16)),
    ("AccountName=a;AccountKey={};EndpointSuffix=example.com", noise(86) + "=="),
]
ORDINARY = [
    "step 10 | tokens=4096 | max_tokens: 512 | ms/token: 12.5 | per_token=0.31 | time_per_token: 12ms | token=50256",
    "eos_token=</s> pad_token='[PAD]' EOS_TOKEN=<|endoftext|> 'bos_token': 'begin_of_text' PAD_TOKEN_ID=0",
    "tokenizer=meta-llama/Llama-3-8B tokenizer_mode=auto TOKENIZERS_PARALLELISM=false MAX_TOKENS=4096",
    "Timed out initializing process group in store based barrier on rank: 0, for key: store_based_barrier_key:1 (world_size=8)",
    "wait timeout after 600000ms, keys: /default_pg/0//cuda//0",
    "retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: Socket Timeout",
    "comm 0x55d0c0 rank 1 nranks 8 busId 18000 commId 0x7be41c09a3f2d655 - Init START",
    f"commit {HEX} sha256 {noise(64, '0123456789abcdef')}",
    f"docker://registry.example.com:5000/train@sha256:{HEX} docker://ubuntu:22.04@sha256:{HEX}",
    "tcp://10.0.0.1:29500 http://[::1]:80/a@b ssh://git@example.com/a.git file:///tmp/x:y",
    "secret-node:4120:4121 [0] NCCL INFO NCCL_IB_PKEY=0x7fff rkey=1234abcd5678",
    "PWD=/home/me OLDPWD=/tmp HF_TOKEN_PATH=/run/secrets/hf SSH_AUTH_SOCK=/tmp/agent.1 LD_LIBRARY_PATH=/opt/lib",
    "GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/account.json",
    "HF_TOKEN= RANK=0 API_KEY=None GITHUB_TOKEN=*** DB_PASSWORD=$DB_PASSWORD use_auth_token=True",
    f"cache_key={HEX} sort_key=length text_key=input_ids forward_pass=12ms past_key_values=DynamicCache",
    "    model = load(name, token=token, api_key=args.api_key, hub_token=hub_token)",
    '    token = os.environ["HF_TOKEN"]',
    "    password = read_password(path)",
    "KeyError: 'HF_TOKEN'",
    "    signature=convert_frame._get_signature(fn),",
    "invalid credentials: 401 Unauthorized",
    'curl -H "Authorization: Bearer $RANKLANE_UPLOAD_TOKEN" -H "Authorization: Bearer ***"',
    "botocore.exceptions.NoCredentialsError: Unable to locate credentials",
    "Failed to write credentials: No space left on device",
    "cannot read secret: [Errno 116] Stale file handle",
    "SyntaxError: unexpected token: newline",
    '  File "/usr/lib/python3.11/secrets.py", line 12, in token_hex',
    "401: a Bearer authentication header is required",
    "hf_model_with_a_very_long_name_for_the_checkpoint task-0123456789abcdef0123456789 sk-learn-compatible-estimator-wrapper",
    "ValueError: expected -----BEGIN " + "PRIVATE KEY----- at the start\nRuntimeError\nKilled",
]


def streamed(data, size):
    masker = StreamMasker()
    return b"".join(masker.masked(data[at : at + size] for at in range(0, len(data), size))), masker.count


@pytest.mark.parametrize("secret", ISSUED, ids=lambda secret: secret[:4])
@pytest.mark.parametrize("line", ["{}", "[rank3]: got '{}', retrying", "\x1b[1m{}\x1b[0m", "a\\n{}\\nb", "TOKEN={} é"])
def test_an_issued_token_is_masked_wherever_it_stands(line, secret):
    assert mask_text(line.format(secret)) == (line.format("[masked]"), 1)


@pytest.mark.parametrize(("line", "secret"), PLACED, ids=[line for line, _ in PLACED])
def test_only_the_secret_is_masked_and_only_once(line, secret):
    masked = line.format("[masked]") + "\nnext"
    assert mask_text(line.format(secret) + "\nnext") == (masked, 1)
    assert mask_text(masked) == (masked, 0)


@pytest.mark.parametrize("line", ORDINARY)
def test_ordinary_output_stays(line):
    assert mask_text(line) == (line, 0)


def test_the_sample_jobs_stay_as_they_are():
    logs = [path.read_bytes() for path in SAMPLES.glob("*/logs/**/*") if path.is_file()]
    assert logs
    assert all(mask_lines(log) == (log, 0) for log in logs)


@pytest.mark.parametrize("prefix", ["", "[rank0]: ", " 12: 2026-01-02T03:04:05Z ", "    "])
@pytest.mark.parametrize("key", [private_key(), private_key("OPENSSH ", 70, 399), private_key("", 76, 121)])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_private_key_is_masked_line_for_line(prefix, key, ending):
    def log(lines):
        return "".join(prefix + line + ending for line in [*lines, "KeyboardInterrupt", f"commit {HEX}"])

    assert mask_text(log(key)) == (log([key[0], *["[masked]"] * (len(key) - 2), key[-1]]), 1)


@pytest.mark.parametrize("joint", ["\\n", " ", "\r"])
def test_a_private_key_on_one_line_is_masked(joint):
    key = private_key()
    assert mask_text(f"pem='{joint.join(key)}' next") == (f"pem='{key[0]}[masked]{key[-1]}' next", 1)


def test_a_line_of_a_key_is_masked_when_shown_alone():
    assert mask_text(f"[rank0]: {private_key()[3]}")[0] == "[rank0]: [masked]"


def test_keys_from_many_ranks_at_once_are_masked_across_windows():
    key = private_key()
    data = "".join(f"[rank{rank}]: {line}\n" for line in key for rank in range(1100)).encode()
    masked, _ = streamed(data, 100_000)
    assert masked.count(b"\n") == data.count(b"\n")
    assert masked.count(b"[masked]") == 1100 * (len(key) - 2)


@pytest.mark.parametrize("shift", range(0, 2400, 171))
@pytest.mark.parametrize("edge", [2**20 - 2**15, 2**20])
def test_a_stream_is_masked_alike_wherever_its_windows_end(edge, shift):
    secrets = "\n".join([*private_key(), f"DB_PASSWORD={noise(300)}", hugging_face_token()])
    data = ("step 1\n" * ((edge - shift) // 7) + secrets + "\nstep 2" * 20_000).encode()
    assert streamed(data, 4096) == mask_lines(data)
    assert mask_lines(data)[1] == 3


FRAGMENTS = [
    "TOKEN",
    "password",
    "=",
    ": ",
    '"',
    "'",
    "\\",
    "\n",
    " ",
    "://",
    "@",
    ":",
    "x9",
    "é",
    "--",
    "Bearer ",
    ",",
]


@given(st.lists(st.sampled_from([*FRAGMENTS, ISSUED[0], *private_key()[:2]])).map("".join))
def test_any_text_keeps_its_lines_and_stays_utf8(text):
    masked, _ = mask_lines(text.encode())
    assert masked.decode().count("\n") == text.count("\n")
    assert ISSUED[0] not in masked.decode().split()


@pytest.mark.parametrize(
    "unit", ["token=", "secret_", "sk-", "eyJ", "://a:", "://a:b@", "password='", "curl ", "A", private_key()[0]]
)
def test_a_long_hostile_line_is_got_through(unit):
    data = unit.encode() * (300_000 // len(unit)) + b"\nlast\n"
    assert mask_lines(data)[0].endswith(b"\nlast\n")


def test_threads_mask_side_by_side():
    data = f"step 1\n{hugging_face_token()}\n".encode() * 2000
    with ThreadPoolExecutor(4) as pool:
        assert {count for _, count in pool.map(mask_lines, [data] * 16)} == {2000}


def test_data_is_masked_by_content_and_by_key():
    def dump(token, password):
        return {
            "env": {"DB_PASSWORD": password, "RANK": "3", "max_tokens": 512, "eos_token": "</s>"},
            "argv": ["train.py", "--api-key", password, "--lr", "0.1"],
            "locals": [{"name": "password", "arg": True, "repr": password}],
            "frames": [{"line": f"login('{token}')", "number": 3, "module": None}],
            token: 1.5,
        }

    assert mask_data(dump(hugging_face_token(), "hunter2")) == (dump("[masked]", "[masked]"), 5)


def test_clean_data_comes_back_as_it_is():
    data = json.loads('{"entries": [{"profiling_name": "nccl:all_reduce", "frames": ["\\ud800"]}]}')
    assert mask_data(data) == (data, 0)


@pytest.mark.parametrize(
    "form",
    [
        "(Trainer pid=412) api_key:\n(Trainer pid=412)   {}",
        "2026-03-14 08:00:00,123 INFO wandb_api_key:\n2026-03-14 08:00:00,123 INFO   {}",
        "api_keys:\n- {}",
        "secrets:\n  wandb: {}",
        "│ │ 'WANDB_API_KEY':   │ │\n│ │ '{}', │ │",
        "{{'Name': 'DB_PASSWORD', 'Value': '{}'}}",
        "<password>{}</password>",
        "<name>fs.s3a.secret.key</name><value>{}</value>",
        '    api_key: str = "{}"',
        '    get(url, auth=("ci", "{}"))',
        '    login("{}")',
        "    client = Client(api_key)\n             │      └ '{}'",
        "Incorrect API key provided: {} You can find it in the console.",
        "+ mysql -h db -p{} studies",
        "+ redis-cli -h head -a {} ping",
        "+ az login -u app -p {} --tenant t",
        "+ mc alias set store https://store.test admin {}",
        "+ kubectl create secret generic wandb --from-literal=key={}",
        "  hf_auth ............ {}",
    ],
)
def test_a_value_is_found_in_boxes_markup_source_and_commands(form):
    assert mask_text(form.format("Zq81LmXw4Rt7Yb2Nc9VdHs63KpTe05Gj"))[0] == form.format("[masked]")


@pytest.mark.parametrize("form", ["│ api_key │ {} │\n│         │ {} │", "[18:50:57] AZURE_STORAGE_KEY={}   \n           {}   "])  # fmt: skip
def test_a_value_that_is_folded_into_its_column_is_masked_whole(form):
    assert mask_text(form.format("Zq81LmXw4Rt7Yb2Nc9Vd", "Hs63KpTe05")) == (form.format("[masked]", "[masked]"), 1)


@pytest.mark.parametrize("row", ["│ token = 'Zq81LmXw4Rt7Yb2Nc9Vd… │", "token = 'Zq81LmXw4Rt7Yb2Nc9Vd"])
def test_a_quote_that_never_closes_does_not_take_the_error_with_it(row):
    error = "RuntimeError: CUDA out of memory"
    masked, _ = mask_text("\n".join(["x" * 80, "x" * 80, "x", row.ljust(80), error]))
    assert ("Zq81" in masked, masked.endswith(f"\n{error}")) == (False, True)
