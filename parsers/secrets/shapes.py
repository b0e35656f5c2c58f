"""Secrets that show what they are: by an issuer's prefix, or by their place in a URL, a header or a command."""

import re
from functools import partial

from parsers.secrets.spans import REACH, Finder, Span

_WORD = r"[A-Za-z0-9]"
_SLUG = r"[\w-]"
# Colour codes, `\n` in JSON and `%20` end in a letter or digit, but they too end a word.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=[\d\[]m)|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_NOT_PROSE = r"(?=[\w.~+/-]{0,64}?(?:\d|[a-z][A-Z])|[A-Za-z]{20})"

# Prefixes, and what follows them. They were compared with the default rules of gitleaks, at commit 0049b04.
_ISSUED = {
    "hf_ api_org_": rf"{_WORD}{{30,}}|(?:oauth|jwt)_[\w.-]{{30,}}",  # Hugging Face
    "wandb_v1_": rf"{_SLUG}{{30,}}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": r"\w{30,}",
    "glpat- glptt- glrt- gldt- glcbt- glagent- gloas- glsoat- glft- GR1348941": rf"{_SLUG}{{20,}}(?:\.\w+)*",  # GitLab
    "AKIA ASIA ABIA ACCA": rf"[A-Z0-9]{{16}}(?!{_WORD})",  # AWS
    "AIza GOCSPX- ya29.": rf"{_SLUG}{{24,}}(?:\.{_SLUG}+)*|c\.{_SLUG}{{24,}}",  # Google
    "sk-": rf"(?=(?:{_SLUG}{{0,64}}[-_])?{_WORD}{{16}}|proj-|ant-){_SLUG}{{20,}}",  # OpenAI, Anthropic and their like
    "sk_live_ sk_test_ rk_live_": rf"{_WORD}{{16,}}",  # Stripe
    "xoxb- xoxp- xoxa- xoxs- xoxr- xoxe- xoxo- xapp-": rf"\d{_SLUG}{{10,}}",  # Slack
    "nvapi- dckr_pat_ tskey-": rf"{_SLUG}{{24,}}",  # NVIDIA, Docker, Tailscale
    "gsk_ xai- npm_ pplx- pnu_ pul- sntryu_ AKCp cmVmd AGE-SECRET-KEY-1 dp.pt.": rf"{_WORD}{{32,}}",
    "dapi dop_v1_ doo_v1_ dor_v1_": r"[0-9a-f]{32,}(?:-\d)?",  # Databricks, DigitalOcean
    "LTAI": rf"{_WORD}{{20}}(?!{_WORD})",  # Alibaba
    "ABSK bedrock-api-key- glc_ glsa_ sntrys_ ops_eyJ ATATT3": r"[\w+/=-]{40,}",  # Bedrock, Grafana, Sentry, others
    "hvs. hvb. sha256~ 1//0": rf"{_SLUG}{{40,}}",  # Vault, OpenShift, and Google's refresh tokens
    "pypi-AgE": rf"{_SLUG}{{40,}}",
    "eyJ": rf"{_SLUG}{{8,2048}}+\.{_SLUG}{{8,}}+(?:\.{_SLUG}+)*|{_SLUG}{{100,}}=*",  # JSON web tokens; Neptune
}

# A trigger, and what follows it. The group is the secret.
_INTRODUCED = {
    r"(?i)bearer ": rf" {{0,8}}{_NOT_PROSE}([\w.~+/-]{{8,}}=*)",
    r"(?i)authorization": (
        r"[\\\"'\]]{0,4} ?[:=,][ \t]{0,8}b?[\\\"']{0,4}(?:(?i:basic|bearer|token|digest|negotiate|apikey|api-key) +|"
        rf"(?!AWS4-){_NOT_PROSE}(?=[\w.~+/-]{{16}}))(?![$\[<*{{])([^\s\\\"',]+)"
    ),
    r"(?i)cookie": r"[\\\"']{0,4}:[ \t]{0,8}[\\\"']{0,4}([\w.-]{1,64}=[^\s;\\\"']+(?:; ?[\w.-]{1,64}=[^\s;\\\"']+)*)",
    r"(?i)signature=": r"((?=[\w%+/]{0,64}\d)[\w%+/=~-]{20,}|(?<=[?&;-].{10})[\w%+/=~.-]{4,})",
    r"[?&;]sig=|[?&]key=|[?&]auth=|[?&]jwt=": r"([\w%+/=~.-]{8,})",
    r"(?i)api key": rf" ?[:=] {{0,8}}[\"']?{_NOT_PROSE}([\w.~+/-]{{12,}}=*)",
    r"password ": r"(?=[\w-]{0,64}\d)([\w-]{16,})",  # .netrc
    r'"auth":': r' ?"([\w+/]{12,}=*)',  # Docker's config.json
    r"hooks\.slack\.com/[a-z]+/|discord\.com/api/webhooks/|office\.com/webhookb2/": r"([\w/@-]{20,})",
    r"wandb[ .]login": r"[^\n]{1,100}?(?<![\w-])((?:local-)?[0-9a-f]{40})\b",
    r"curl |sshpass ": (
        r"(?:[^\n]{0,300}? )??(?:(?:-u|--user) ?[\"']?[^\s:]{1,64}:|(?<=sshpass )-p ?[\"']?)(?![$*\[])([^\s\"']+)"
    ),
    r"(?:docker|podman|registry|az) login ": r"(?:[^\n]{0,300}? )??-p [\"']?(?![$*\[])([^\s\"']+)",
    r"mysql ": r"(?:[^\n]{0,300}? )??-p[\"']?(?![$*\[])([^\s\"']+)",
    r"redis-cli ": r"(?:[^\n]{0,300}? )??-a [\"']?(?![$*\[])([^\s\"']+)",
    r"mc alias set ": r"(?:\S{1,300} ){3}[\"']?(?![$*\[])([^\s\"']+)",
    r"--from-literal": r"[= ][\w.-]{1,64}=[\"']?(?![$*\[])([^\s\"']{8,})",
    r"auth=\(": r"[\"'][^\n\"']{0,64}[\"'], ?[\"'](?!\[masked)([^\n\"']{1,200})",
    r"login\(": rf"[\"']{_NOT_PROSE}([\w-]{{20,}})",
    r'"key":': r' ?"([0-9a-f]{32})"',  # Kaggle
    r"/t/": r"(\w\w-[0-9a-f]{8}-[0-9a-f-]{27})/",  # conda
    r"telegram\.org/bot": r"(\d{6,12}:[\w-]{30,})",
}

# A password may hold an @ or a / of its own. A long user name with no password is a token.
_USER_INFO = re.compile(
    rb"[^\s/:\"'<>\[]{0,256}+:(?!\[masked\]@|\d{1,5}[/?,]|\$\{|\*+@)([^\s\"<>@]{1,2048}+(?:@[^\s\"<>@/,]{0,64}+(?=@))*)@"
    rb"|([\w-]{20,512}+)@"
)
_BROKEN = re.compile(rb"([\w-]{4,200})\r?\n(?=[\w-]{0,200}?(?:\d|\w[A-Z]))([\w-]{1,200})")
_ENTRA = re.compile(rb"[\w~.]{3}\dQ~[\w~.-]{31,34}")
_IMAGE_DIGEST = b"@sha256:"


def _issued(prefix_bytes: int, pattern: str, data: bytes, place: int) -> list[Span]:
    shape, start = re.compile(pattern.encode()), place - prefix_bytes
    if found := shape.match(data, start, place + REACH):
        return [Span(*found.span())]
    if (rows := _BROKEN.match(data, place)) and shape.fullmatch(data[start:place] + rows[1] + rows[2]):
        return [Span(start, rows.end(1)), Span(*rows.span(2), 0)]
    return []


def _entra_secret(data: bytes, place: int) -> list[Span]:
    """Microsoft's have their mark, `Q~`, after four characters."""
    found = _ENTRA.match(data, max(place - 6, 0))
    return [Span(*found.span())] if found else []


def _introduced(pattern: str, data: bytes, place: int) -> list[Span]:
    found = re.compile(pattern.encode()).match(data, place, place + REACH)
    return [Span(*found.span(found.lastindex or 0))] if found else []


def _in_url(data: bytes, place: int) -> list[Span]:
    """`place` is just after an @."""
    scheme = data.rfind(b"://", max(place - 2400, 0), place)
    found = _USER_INFO.match(data, scheme + 3, place + 512) if scheme >= 0 else None
    if not found or data.startswith(_IMAGE_DIGEST, found.end() - 1):
        return []
    return [Span(*found.span(found.lastindex or 0))]


# Patterns compile on first use: most logs need none of them.
FINDERS = [
    *(
        Finder(re.escape(prefix).encode(), partial(_issued, len(prefix), f"{_WORD_START}{re.escape(prefix)}(?:{rest})"))
        for prefixes, rest in _ISSUED.items()
        for prefix in prefixes.split()
    ),
    *(Finder(trigger.encode(), partial(_introduced, rest)) for trigger, rest in _INTRODUCED.items()),
    Finder(rb"\dQ~", _entra_secret),
    Finder(rb"://[^\s@]*@", _in_url),
]
