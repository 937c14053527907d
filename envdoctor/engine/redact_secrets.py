"""Takes credentials and token-like values out of text."""

import re
import zlib
from collections.abc import Iterable, Mapping

HIDDEN = "REDACTED"
_SHORTEST = 8  # a shorter value of a secret variable would match innocent text
_SECRET_VARIABLE = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|APIKEY|(?:^|_)(?:KEY|PASS|PAT|AUTH)S?$"
    r"|_KEY_ID$|_PWD$"
)
_NAMED = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret)[_-]?key)"
_NAMES = ("token", "secret", "passw", "passp", "credential", "key")  # one is in each of those
_VALUE = (
    r"""(?P<secret>(?P<escaped>\\{1,7}["']).{1,256}?(?P=escaped)"""  # -DNAME=\"a b\"
    r"""|"(?:\\.|[^"\\])+"|"[^"]+"|'[^']+'|["']?(?:\\.|[^\s&;'"])+)"""
)
_OPTION = rf"(?:--[\w-]{{0,24}}|(?<![\w-])-){_NAMED}"
_GAP = r"(?:,|(?:\s|\\\r?\n)+)(?!-|\\\r?\n)"  # before an option's value; a comma is -Wl's
_HOST = r"[A-Za-z][\w-]*\.[A-Za-z]|(?:\d{1,3}\.){3}\d"
# Each is tried only on text that holds one of its clues, so most are never compiled.
_IN_CONTEXT = (
    (("://",), r"(?<=://)(?P<secret>[^\s/]+|[^\s/:@]+:(?!\d+/)[^\s@:]{1,256})@"),
    (("@",), rf"(?<![\w:/.-])[\w.-]+:(?P<secret>[^\s:@/]+)@(?={_HOST})"),
    (("-u ", "--user"), r"(?<![\w-])(?:-u|--user)[ =]+['\"]?[A-Za-z][\w.@-]+:(?!/)" + _VALUE),
    (("/t/",), r"://[^\s/]{1,256}/t/(?P<secret>[\w-]{8,})(?=/)"),
    (("?",), rf"(?i)[?&][\w-]{{0,24}}(?:sig|signature|key|auth|code|pwd)={_VALUE}"),
    (_NAMES, rf"""(?i){_NAMED}(?:[_-](?:id|key))?(?:["']?\s?=\s?|["']?: |["']:){_VALUE}"""),
    (_NAMES, rf"(?i){_OPTION}{_GAP}{_VALUE}"),
    (("pass=", "pwd=", "auth=", "_key="), rf"(?i)(?:(?<![a-z])(?:pass|pwd|auth)|_key)={_VALUE}"),
    (("bearer ", "authorization"),
     r"(?i)(?:bearer|authorization:\s?\w+) (?P<secret>[\w.~+/=-]{8,})"),
    (("authorization",), rf"(?i)authorization:\s*(?:basic|bearer|token)\s+{_VALUE}"),
    (("private key",), r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,24}PRIVATE KEY-----.*)"),
)  # fmt: skip
_CLUES = {clue for clues, _ in _IN_CONTEXT for clue in clues}
_ISSUED = (
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|hf|npm|github_pat|[sr]k_live|[sr]k_test)_(?=\w{0,99}[A-Z0-9])\w{16,}"
    r"|(?:hf|gh[pousr])_[a-z]{30,}"
    r"|(?:glpat|sk|xox[a-z]|nvapi|pypi)-(?=[\w-]{0,99}[A-Za-z0-9]{12})[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,999}\.[\w-]+\.[\w-]*)"
)
_ISSUERS = (
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "hf_", "npm_", "_pat_", "k_live_", "k_test_", "glpat-",
    "sk-", "xox", "nvapi-", "pypi-", "AKIA", "ASIA", "AIza",
)  # fmt: skip
_BASE64 = r"(?<![\w/+.-])[A-Za-z0-9+][A-Za-z0-9/+]{39,}={0,2}(?![\w/.-])"
_LONG_WORD = re.compile(r"[A-Za-z0-9_+-]{20,}")
_IN_WORDS = bytes(chr(byte).isalnum() or byte in b"_+-" or byte > 127 for byte in range(256))
_IN_BASE64 = bytes(chr(byte).isalnum() or byte in b"/+" for byte in range(256))
_STORES = ("/nix/store/", "/gnu/store/")


class Secrets:
    """Call it on each of `texts`. `env` is the whole environment: its secrets may be anywhere."""

    def __init__(self, env: Mapping[str, str], texts: Iterable[str]) -> None:
        together = "\n".join(texts).lower()  # one look at them all rules out most clues
        self._clues = [clue for clue in _CLUES if clue in together]
        values = {
            value
            for name, value in env.items()
            if _SECRET_VARIABLE.search(name.upper()) and not _is_path(value)
        }
        for value in env.values():
            values.update(re.findall(r"://[^\s/:@]*:([^\s/]+)@", value) if "@" in value else ())
        self._values = sorted((v for v in values if len(v) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        for value in self._values:
            text = text.replace(value, HIDDEN)
        lower = text.lower()
        for clues, pattern in _IN_CONTEXT if any(map(lower.__contains__, self._clues)) else ():
            if any(clue in lower for clue in clues):
                text = re.sub(pattern, _hide_group, text)
        if len(text) < 20:
            return text
        long_word = _has_run(text, _IN_WORDS, 19)
        may_be_issued = long_word and any(map(text.__contains__, _ISSUERS))
        if may_be_issued or "ya29." in text or "eyJ" in text:
            text = re.sub(_ISSUED, lambda match: _marked(match[0]), text)
        if _has_run(text, _IN_BASE64, 40):
            text = re.sub(_BASE64, _hide_if_random, text)
        if long_word:
            text = _LONG_WORD.sub(_hide_word, text)
        return text


def _has_run(text: str, members: bytes, length: int) -> bool:
    """Far quicker than a pattern, which starts anew at every letter of every path."""
    return b"\1" * length in text.encode(errors="surrogatepass").translate(members)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~", "./")) or value[1:3] == ":\\"


def _hide_group(match: re.Match[str]) -> str:
    quoted = match["secret"][0] in "'\"" and match["secret"][0] == match["secret"][-1]
    start, end = (place - match.start() for place in match.span("secret"))
    start, end = start + quoted, end - quoted
    return match[0][:start] + HIDDEN + match[0][end:]


def _marked(token: str) -> str:
    """Two folders with random names stay two. Sixteen bits give nothing of a long token away."""
    return f"{HIDDEN}.{zlib.crc32(token.encode(errors='replace')) & 0xFFFF:04x}"


def _hide_if_random(match: re.Match[str]) -> str:
    return _marked(match[0]) if _is_random(match[0]) else match[0]


def _hide_word(match: re.Match[str]) -> str:
    word = match[0]
    if word.startswith(("_Z", "__")) or match.string.endswith(_STORES, 0, match.start()):
        return word  # a symbol's name, or a Nix or Guix package
    if _is_random(word):
        return _marked(word)
    # A commit's hash follows a plus in a version.
    return re.sub(r"(?<![+A-Za-z0-9])[A-Za-z0-9]{32,}", _hide_digest, word)


def _hide_digest(match: re.Match[str]) -> str:
    word = match[0]
    spack = re.fullmatch(r"[a-z2-7]{32}", word) and match.start()
    one_case = word.islower() or word.isupper()
    return _marked(word) if one_case and not spack and sum(map(str.isdigit, word)) > 2 else word


def _is_random(word: str) -> bool:
    """Upper case, lower case and digits in no order, unlike cudnnGetConvolution2dDescriptor."""
    if word.islower() or word.isupper() or (len(word) < 32 and not re.search(r"\d", word)):
        return False
    changes = len(re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=[a-z\d])|\d(?=[A-Za-z])", word))
    in_words = sum(map(len, re.findall(r"[a-z]{3,}", word)))
    return changes >= 0.3 * len(word) and in_words < 0.45 * len(word)
