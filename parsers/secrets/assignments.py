"""`NAME=value`, `"name": "value"` and `--name value`, where the name says secret.

Training logs are full of tokens and keys that are no secret, so those two words need more than the name.
"""

import re
from functools import partial

from parsers.secrets.spans import REACH, Finder, Span

_ALWAYS = re.compile(
    r"(?:^|_)(?:"
    r"[a-z]*(?:password|passwd|passphrase|secrets?)|credentials?|[a-z]+_pwd|(?:db|user|smtp|ftp|redis|admin|proxy)_pass"
    r"|(?:api|access|private|signing|encryption|licen[sc]e|account|auth|subscription|client|wandb|openai|ssh)_?keys?"
    r"|(?:api|access|auth|refresh|session|security|bearer|oauth|private|hf|hub|github|gh|gitlab|upload|delete)_?token"
    r"|hf_auth|webhook"
    r")(?:_|$)"
)
_PERHAPS = re.compile(r"(?:^|_)token(?:_\d+)?$")
_PERHAPS_IN_CAPITALS = re.compile(r"token(?:_|$)|_(?:key|pass|pat|auth|pwd)(?:_\d+)?$")
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|name|url|uri|type|ids?|len|length|count|size|limit|budget|ttl|error|exception|warning|helper"
    r"|provider|source|env|var|ref|arn|enabled|required|expiry|expiration|timeout|index|py|stdin)$"
    r"|(?:^|_)(?:eos|bos|eod|eot|pad|unk|sep|cls|mask|special|per|next|first|last|stop|start|end|image|video|audio"
    r"|max|min|num|cache|sort|public|idempotency|partition|text|input|label|metric)_(?:token|key)(?:_|$)|^run_key$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-.]")
_NO_VALUE = re.compile(
    rb"(?i)(?:none|null|nil|true|false|yes|no|on|off|[01]|[>|][+-]?|\*+|\.+|-+|x+|<[^>]*>|\$\{.*|\$\(.*|\{\w*\}|%s|(?-i:\$[A-Z_]+))$"
    rb"|(?:bearer |basic )?\[masked\]|\xe2\x94|-----BEGIN|~?/(?:[a-z0-9_.-]+/)+[\w.-]*$"
)
_A_MEASURE_OR_SYMBOL = re.compile(rb"[-+]?[\d.,]{1,12}(?:e[-+]?\d+)?[A-Za-z/%]{0,5}$|[<\[]")
_CODE = re.compile(rb"(?:self|args|cfg|config|os|settings|opts?)\.|[A-Za-z_][a-z_.]{2,40}[(\[]|(?:str|bytes|bool)\b")
_PROSE = re.compile(rb"\[Errno |[45]\d\d [A-Z]|[A-Za-z][a-z]{0,13}[,:]? [A-Za-z/]+(?![\w=])|\w{1,40}Error\b")

_NAME_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
_UP_TO_THE_VALUE = re.compile(
    rb"""(?P<rest_of_name>[\w-]{0,60}+ (?:\.key\b)?)
    (?: (?:\\{0,3}["']\]?)? (?P<separator>: [ ]str[ ]=(?=[ ]["']) | [ \t]{0,64}+[=:])
      | (?:\\{0,3}["'],)? \s{1,40}+ (?:\\{0,3}["'])? [Vv]alue (?:\\{0,3}["'])? :  # Kubernetes' name and value
      | (?P<element> </name> \s{0,40}+ <value> | > (?=[^<\s]{1,200}</) )
      | [ ]\.{3,80}+  # Megatron's table of arguments
      | (?P<after_flag> \\{0,3}["'], | [ ] )
    )
    (?P<gap>[ \t]{0,64}+) (?:b?(?P<escape>\\{0,3})(?P<quote>["']))?""",
    re.VERBOSE,
)
_BARE_VALUE = re.compile(rb"(?:[^\s,;&\"'\\\x1b]++|[,;&](?![\w.-]{1,64}=|[\"'])|[\"'](?=\w)|\\(?![nrt\"']))*+")
_ESCAPED_QUOTE_VALUE = re.compile(rb"(?:[^\\\r\n]++|\\++(?![\"']))*+")
_QUOTED_VALUE = {quote: re.compile(rb"(?:[^\\\r\n%b]++|\\[^\r\n])*+" % quote) for quote in (b'"', b"'")}
_CUT_SHORT = re.compile("…|│".encode())  # By rich, at the edge of a box.
_JUDGED_BYTES = 200


def name_around(data: bytes, place: int) -> tuple[int, int, str]:
    """Its start, its end, and its words in snake case."""
    before, after = data[max(place - 80, 0) : place], data[place : place + 80]
    start, end = (
        place - len(before) + len(before.rstrip(_NAME_BYTES)),
        place + len(after) - len(after.lstrip(_NAME_BYTES)),
    )
    return start, end, _words(data[start:end].decode().strip(".-"))


def _words(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def is_about_a_secret(words: str) -> bool:
    return bool(_ABOUT_A_SECRET.search(words)) and not words.endswith("access_key_id")


def is_secret(name: bytes, value: bytes) -> bool:
    written = name.decode(errors="replace").lstrip("-")
    words = _words(written)
    if not value or _NO_VALUE.match(value) or is_about_a_secret(words):
        return False
    if _ALWAYS.search(words):
        return True
    if _A_MEASURE_OR_SYMBOL.match(value):
        return False
    if written.isupper():
        return len(value) >= 4 and bool(_PERHAPS_IN_CAPITALS.search(words))
    return bool(_PERHAPS.search(words)) and len(value) >= (12 if value.isalpha() else 8)


def _assigned(data: bytes, place: int) -> list[Span]:
    """`place` is inside a name, or at its end."""
    if not (opening := _UP_TO_THE_VALUE.match(data, place)):
        return []
    before = data[max(place - 80, 0) : opening.end("rest_of_name")]
    name = before[len(before.rstrip(_NAME_BYTES)) :]
    if opening["after_flag"] and not name.startswith(b"--"):
        return []
    if not is_secret(name, data[opening.end() : _value_end(data, opening, _JUDGED_BYTES)]):
        return []
    if not opening["quote"] and _only_looks_assigned(name, opening):
        return []
    return [Span(opening.end(), _value_end(data, opening, REACH))]


def _assigned_after(word: bytes, data: bytes, place: int) -> list[Span]:
    """For a trigger that has read on past its word."""
    start = max(place - _JUDGED_BYTES, 0)
    return _assigned(data, start + data[start:place].rfind(word) + len(word))


def _value_end(data: bytes, opening: re.Match[bytes], most: int) -> int:
    start, quote = opening.end(), opening["quote"]
    pattern = _BARE_VALUE if not quote else _ESCAPED_QUOTE_VALUE if opening["escape"] else _QUOTED_VALUE[quote]
    value = found[0] if (found := pattern.match(data, start, start + most)) else b""
    if quote and (cut := _CUT_SHORT.search(value)):
        return start + cut.start()
    if opening["element"]:
        return start + len(value.partition(b"</")[0])
    if quote and data[start + len(value) : start + len(value) + 1] in b"\r\n":
        return start + len(value.partition(b" ")[0])  # Its quote never closes, so what follows is not part of it.
    return start + len(value if quote or value.startswith(b"[masked]") else value.rstrip(b",;)]}"))


def _only_looks_assigned(name: bytes, opening: re.Match[bytes]) -> bool:
    """Source lines in tracebacks, sentences with a colon, `host:pid`, and names that were given no value."""
    separator, rest = opening["separator"], opening.string[opening.end() : opening.end() + _JUDGED_BYTES]
    if separator == b"=" and (opening["gap"] or name.isupper()):
        return bool(opening["gap"])
    if rest.startswith((b"--", b"{", b"=", b":")):
        return True
    if separator == b":" and not opening["gap"]:
        return bool(re.match(rb"\d+:|//", rest))
    passed_on = re.match(rb"(?:[a-z_]{1,30}_)?([a-z_]{1,30})[,)]", rest)
    if _CODE.match(rest) or (passed_on and name.endswith(passed_on[1])):
        return True
    return separator == b":" and not name.isupper() and bool(_PROSE.match(rest))


_TELLING_WORDS = (
    "passw passphrase secret credential apikey accesskey privatekey accountkey clientkey _pwd hf_auth webhook"
)
_NO_MEASUREMENT = rb"[ \t\\\"']*(?:[\d-]*[A-DF-Za-df-z_+]|[Ee]|\d{8})"

# Plain words, as far as can be: hyperscan takes ten times as long to compile anything richer.
FINDERS = [
    *(Finder(b"(?i)" + word.encode(), _assigned) for word in _TELLING_WORDS.split()),
    *(Finder(word, _assigned) for word in (b"_KEY", b"_PAT", b"_PASS", b"_AUTH")),
    Finder(rb"TOKEN[^SI]", partial(_assigned_after, b"TOKEN")),
    Finder(rb"Key[^Eb]", partial(_assigned_after, b"Key")),
    Finder(rb"--[\w-]*token ", partial(_assigned_after, b"token")),
    Finder(rb"[_-]key[^_]", partial(_assigned_after, b"key")),
    Finder(rb"_key_id", _assigned),
    Finder(rb"_pass[=:\"']", partial(_assigned_after, b"_pass")),
    Finder(rb"oken[\\\"'\] ]*(?:[=:]|[\"'],|\.\.\.+)" + _NO_MEASUREMENT, partial(_assigned_after, b"oken")),
]
