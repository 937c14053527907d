"""Takes credentials and token-like values out of text."""

import json
import re
from collections.abc import Container, Iterable, Iterator

HIDDEN = "REDACTED"
_SHORTEST = 8  # a shorter value of a secret variable would match innocent text
_SECRET_VARIABLE = (
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|APIKEY|(?:^|_)(?:KEY|PASS|PAT|AUTH)S?$"
    r"|_KEY_ID$|_PWD?$"
)
_NAMED = (
    r"(?:(?<!tik)token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|access|secret|account|private)[_-]?key)"
)
_NAMES = ("token", "secret", "passw", "passp", "credential", "key")  # one is in each of those
_VALUE = (
    r"""(?:[bfru](?=["'][^\s"',]))?"""  # as in Python's b"..."
    r"""(?P<secret>(?P<escaped>\\{1,7}["']).{1,256}?(?P=escaped)"""  # -DNAME=\"a b\"
    r"""|"(?:\\.|[^"\\])+"|"[^"]+"|'[^']+'|["']?(?:\\.|[^\s&;'"])+)"""
)
_OPTION = rf"(?:--[\w-]{{0,24}}|(?<![\w-])-){_NAMED}"
_SHORT_OPTION = r"--(?:[\w-]{0,24}[_-])?(?<!no-)(?:auth|key|pass|pwd|pat)"
_CUT = r"""(?=\.\.\.|['"]?$|['"] )"""  # where a long text may have been cut short
_GAP = r"(?:,|(?:\s|\\\r?\n)+)(?!-|\\\r?\n)"  # before an option's value; a comma is -Wl's
_TYPE = r": (?:Optional\[str\]|str(?: \| None)?|bytes)"
_SPACES = r"(?:[ \t]{2,16}|\s?)"
# == pins a package's version.
_IS = rf"""(?:(?:["']\]?|{_TYPE})?{_SPACES}=(?!=)(?:> )?{_SPACES}|\\?["']?: +|\\?["']:)"""
_UPPER = r"[A-Z\d_]{0,40}(?:TOKEN|SECRET|PASSWORD|_KEY)"  # the name of a variable
_HOST = r"[A-Za-z][\w-]*\.[A-Za-z]|(?:\d{1,3}\.){3}\d"
_LOGIN = (
    r"[^\s/]+|[^\s/:@]*:(?!\d+/)[^\s@:]{1,256}"
    # With both / and :, it must not be a port, a drive, an IPv6 address or a list of URLs.
    r"""|(?![A-Za-z]:[/\\])[^\s/:@\[]*:(?!\d+[/?#,;'"])(?:(?!://)[^\s@]){1,256}(?=@(?!sha\d))"""
)
_STARTS_VALUE = rf"""(?=["']?\w|[!#*@^])(?!{HIDDEN})"""
_BEFORE_COLON = (
    r"(?<![/\\])(?:(?:passw(?:or)?d|passphrase|(?:api|access|secret|private)[_-]?key"
    r"|(?:access|api|auth|bearer|hf|refresh|session)[_-]?token"
    r"|(?-i:TOKEN|SECRET)):(?!\d+:|(?:str|bytes|optional|none|null|true|false)\b)"
    r"""|(?:token|secret|credentials?):(?=["']?(?=[a-z_-]{0,99}\d)(?=\d{0,99}[a-z])[\w-]{8}))"""
    + _STARTS_VALUE
)
# A bare "token:" or "secret:" also starts tags, slices, timings and a tokenizer's output.
_NO_LOGIN = (
    r"(?<![a-z])(?:(?:[be]os|eo[dt]|pad|unk|cls|sep|mask|next|special|per|unexpected|lambda)[ _-]?"
    r"|(?:start|end|stop|first|last|image)_)token:|\w\[\w{0,24}token:(?=[\w +*-]{1,40}\])"
    r"|:secretsmanager:\S{0,80}?:secret:"  # its name follows
)
_PLAIN_VALUE = (
    r"""["']?(?:(?:[be]os|pad|unk|cls|sep|mask|str|string|int|bytes|bool|any|token|tensor|none"""
    r"|null|nil|undefined|true|false|latest|r[ow]|v?\d{1,6}(?:\.\d+)+[mun]?s?|\d{1,6}[mun]?s)"
    r"""\.?(?![^\s,;)\]}'"=|])|(?:##|[ĠĊ])\w)"""  # the marks of WordPiece and BPE
    r"""|\d{1,6}:|(?<=token:)\d{1,6}\.?(?![^\s,;)\]}'"])"""  # a line's number, or a token's
    r"|[a-z_.]{1,40}[(\[]|\w{1,40} for [\w, ()]{1,40} in |[\d.]{0,5}[dfsx]\}"  # code
    r"|(?<=token:)\S{1,24} {1,8}(?:token_id|logits?|(?:log_?)?probs?)[:=]"
)
_BEFORE_ANY_WORD = (
    rf"(?<![/\\])(?:(?<!tik)token|secret|credentials?):(?!{_PLAIN_VALUE}){_STARTS_VALUE}"
)
_SETTER = (
    r"(?<![\w-])(?:export|setenv|setx|set -[glux]{1,3})[ \t]{1,16}\w{0,40}"
    rf"(?:{_NAMED}|_(?:key|key_id|pass|pat|auth|pwd?))[ \t]{{1,16}}"
    # Not a path, a second name to export, or the rest of a sentence.
    r"(?![=/~$#<>|(-]|(?-i:[A-Z]+_[A-Z_]+)\b|(?:first|again|too|instead|here|\w{1,20}ly)\b)"
    r"""(?=["']|[^\s;&'"]{1,256}[ \t]{0,16}(?:[;&|#'"\r\n]|$))"""
)
_NEXT = r"""(?:[ \t]{1,8}|["'], ?["'])"""  # between arguments, in a shell or in a Python list
_ARGUMENTS = rf"(?:{_NEXT}[^\s;|&,]{{1,200}}?){{0,12}}?{_NEXT}"  # up to a later one of this command
_MYSQL = r"\b(?:mysql|mariadb)[a-z-]{0,12}"
_SETTING = (  # as in `aws configure set NAME VALUE`
    rf"\b(?:config(?:ure)?{_NEXT}set|git{_NEXT}config|remote{_NEXT}modify)"
    rf"{_ARGUMENTS}[\w./:-]{{0,200}}{_NAMED}"
)
_WANDB_OPTION = rf"(?:--host{_NEXT}[^\s']+|--[^\s']+)"
# "wandb login failed" and "run wandb login first" are sentences.
_WANDB_KEY = r"""["']?(?P<secret>(?!-|[a-z]{1,12}\b(?!-))[\w-]{6,})"""
# A pattern is tried only on text that holds one of its clues, which is much faster.
_IN_CONTEXT = (
    (("://",), rf"(?<=://)(?!(?<=ssh://)git@)(?P<secret>(?:{_LOGIN})(?:@[\w!$*+.~-]+)*)@"),
    (("://",), rf"(?<=://)[\w.-]+:(?P<secret>(?!\d+\b)[^\s/@'\"]{{1,256}}?){_CUT}"),
    (("@",), rf"(?<![\w:/.-])[\w.-]+:(?P<secret>[^\s:@/]+)@(?={_HOST})"),
    (("-u ", "-u'", '-u"', "--user"),
     rf"""(?<![\w-])(?:-u|--user)(?:[ =]+['"]?|{_NEXT})[A-Za-z][\w.@-]+:(?!/){_VALUE}"""),
    (("config", "modify"), rf"(?i){_SETTING}{_NEXT}(?![-=:]){_VALUE}"),
    (("/t/",), r"://[^\s/]{1,256}/t/(?P<secret>[\w-]{8,})(?=/)"),
    (("?",), rf"(?i)[?&][\w-]{{0,24}}(?:sig|signature|key|auth|code|pwd)={_VALUE}"),
    (_NAMES, rf"""(?i){_NAMED}(?:[_-](?:id|key))?{_IS}{_VALUE}"""),
    (("token:", "secret:", "password:", "passwd:", "phrase:", "key:", "credential"),
     rf"(?i){_BEFORE_COLON}{_VALUE}"),
    (("token:", "secret:", "credential:", "credentials:"),
     rf"(?i){_NO_LOGIN}|{_BEFORE_ANY_WORD}{_VALUE}"),
    (("export ", "export\t", "setenv", "setx ", "set -"), rf"(?i){_SETTER}{_VALUE}"),
    (_NAMES, rf"(?i){_OPTION}{_GAP}{_VALUE}"),
    (("auth", "key", "pass", "pwd", "-pat"), rf"(?i){_SHORT_OPTION}(?:=|{_GAP}){_VALUE}"),
    (("'--", '"--'), rf"""(?i)(?:{_OPTION}|{_SHORT_OPTION})["'], ?(?!["']-)(?=["']){_VALUE}"""),
    (("token'", 'token"', "token ", "secret", "password", "_key"),
     rf"""(?:\(["']{_UPPER}["'], ?(?=["'])|\b(?:ENV|setenv) {_UPPER} +){_VALUE}"""),
    (("</",), rf"(?i)<{_NAMED}>(?P<secret>[^<\s]{{1,256}})</"),
    (("auth(", "auth=(", "auth = ("),
     rf"""(?i)auth(?: ?= ?)?\((?:"[^"]{{0,99}}"|'[^']{{0,99}}'|\w+), ?(?=["']){_VALUE}"""),
    (("machine ",), r"\bmachine \S+ login \S+ password (?P<secret>\S+)"),  # .netrc
    (("accesssignature",), rf"(?i)accesssignature={_VALUE}"),
    (("hooks",), r"(?:://hooks\.[\w.-]+/\w+|/api/webhooks)/(?P<secret>[\w/-]{16,})"),
    (("cookie:",), r"(?i)cookie: *(?P<secret>[\w-]+=[^\n'\"]+)"),
    (("pass=", "pwd=", "pw=", "auth=", "_key="),
     rf"(?i)(?:(?<![a-z])(?:pass|pwd?|auth)|_key)=(?!=\d){_VALUE}"),
    (("pin",), r"""(?i)(?<![a-z])pin(?:_?code)?=["']?(?P<secret>\d{4,})\b"""),
    (("mysql", "mariadb"), rf"{_MYSQL}{_ARGUMENTS}-p(?!['\"],|thread\b|ipe\b){_VALUE}"),
    (("login",), rf"(?<![\w-])[a-z]{{2,12}}{_NEXT}login{_ARGUMENTS}-p(?:=|{_NEXT})?(?!-){_VALUE}"),
    (("sshpass",), rf"\bsshpass{_NEXT}-p(?:{_NEXT})?{_VALUE}"),
    (("wandb",), rf"\bwandb{_NEXT}login(?:{_NEXT}{_WANDB_OPTION}){{0,6}}{_NEXT}{_WANDB_KEY}"),
    (("bearer ", "authorization"),
     r"(?i)(?:bearer|authorization:\s?\w+) (?P<secret>[\w.~+/=-]{8,})"),
    (("authorization",), rf"""(?i)authorization{_IS}?:?["']?(?:basic|bearer|token)\s+{_VALUE}"""),
    (("private key",), r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,24}PRIVATE KEY-----.*)"),
)  # fmt: skip
_ANY_CLUE = "|".join(sorted({re.escape(clue) for clues, _ in _IN_CONTEXT for clue in clues}))
_ISSUED = (
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|hf|npm|github_pat|[sr]k_live|[sr]k_test)_(?=\w{0,99}[A-Z0-9])\w{16,}"
    r"|(?:hf|gh[pousr])_[a-z]{30,}"
    r"|(?:glpat|sk|xox[a-z]|nvapi|pypi)-(?=[\w-]{0,99}[A-Za-z0-9]{12})[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,999}\.[\w-]+\.[\w-]*)"
)
_ISSUED_AND_CUT = (
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|hf|github_pat)_|(?:glpat|nvapi|sk)-|AKIA)"
    rf"(?=[a-z]{{0,30}}[A-Z0-9])[A-Za-z0-9]{{4,30}}{_CUT}"
)
_BASE64 = r"(?<![\w/+.-])[A-Za-z0-9+][A-Za-z0-9/+]{39,}={0,2}(?![\w/.-])"
_LONG_WORD = r"[A-Za-z0-9_+-]{20,}"
_VARIABLES = (
    r'"\$\{\w+\}"(?::"\$\{\w+\}")?|[\w.-]{1,16}:"\$\{\w+\}"'  # a login that the shell fills in
)
_NO_SECRET = ("_Z", "__", "GPU-", "MIG-")  # how a symbol's name or a GPU's UUID starts
# What stands before a hash: the folder of a tool that names files by one, or the word for one.
_BEFORE_A_HASH = (
    r"(?i)(?:(?:/nix|/gnu)/store|spack|cache|conda|[/\\]pkgs|[/\\]envs|bazel|torchinductor|/pip-)"
    r"[^\s:;=,?]*[/\\]$|(?:sha(?:1|256|512)|md5|commit)[:= ]$|(?:\.git@|symbol:? )$"
    r"|git\+\w+://[^\s/]*/[^\s@]+@$"
)


class Secrets:
    """Returns a text without its secrets. `env` is the whole environment, to learn their values.

    A word in `harmless` is not taken for a secret just because it looks random.
    """

    def __init__(self, env: Iterable[tuple[str, str]], harmless: Container[str] = ()) -> None:
        values = {form for value in _secret_values(env) for form in _spellings(value)}
        self._values = sorted((v for v in values if len(v) >= _SHORTEST), key=len, reverse=True)
        self._harmless = harmless

    def __call__(self, text: str) -> str:
        if len(text) < _SHORTEST and ":" not in text and "=" not in text:
            return text
        for value in self._values:
            text = text.replace(value, HIDDEN)
        for value in self._values:
            text = _without_start_of(value, text)
        if re.search(_ANY_CLUE, lower := text.lower()):
            for clues, pattern in _IN_CONTEXT:
                if any(clue in lower for clue in clues):
                    text = re.sub(pattern, _hide_group, text)
        text = re.sub(_ISSUED, lambda match: _marked(match[0]), text)
        text = re.sub(_ISSUED_AND_CUT, HIDDEN, text)
        text = re.sub(_BASE64, self._hide_if_random, text)
        return re.sub(_LONG_WORD, self._hide_if_random, text)

    def _hide_if_random(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith(_NO_SECRET) or word in self._harmless:
            return word
        if _is_random(word):
            hidden = _marked(word)
        elif len(word) < 32 or "/" in word:
            return word
        else:  # a commit's hash follows a plus in a version
            hidden = re.sub(r"(?<![+A-Za-z0-9])[A-Za-z0-9]{32,}", _hide_digest, word)
        before = match.string[max(match.start() - 300, 0) : match.start()]
        return word if hidden == word or re.search(_BEFORE_A_HASH, before) else hidden


def _secret_values(env: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in env:
        if not _is_path(value) and re.search(_SECRET_VARIABLE, name.upper()):
            yield value.strip()
        if "@" in value and "://" in value:
            yield from re.findall(r"://[^\s/:@]*:([^\s/]+)@", value)


def _spellings(value: str) -> Iterator[str]:
    """As it is, and as a shell, Python, JSON or a URL would quote it."""
    from urllib.parse import quote, unquote

    yield from (value, value.replace("'", "'\"'\"'"), repr(value)[1:-1], json.dumps(value)[1:-1])
    yield from (quote(value, safe="", errors="replace"), unquote(value))


def _without_start_of(value: str, text: str) -> str:
    """A message that was cut short may end in the middle of a secret."""

    def hide(match: re.Match[str]) -> str:
        return HIDDEN if value.startswith(match[0]) else match[0]

    start = value[:_SHORTEST]
    return re.sub(rf"{re.escape(start)}\S{{0,999}}?{_CUT}", hide, text) if start in text else text


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~", "./")) or value[1:3] == ":\\"


def _hide_group(match: re.Match[str]) -> str:
    if not match["secret"]:  # a branch that matches harmless text, to pass over it
        return match[0]
    if match["secret"].rstrip("}]),.") == HIDDEN or re.fullmatch(_VARIABLES, match["secret"]):
        return match[0]
    quoted = match["secret"][0] in "'\"" and match["secret"][0] == match["secret"][-1]
    start, end = (place - match.start() for place in match.span("secret"))
    start, end = start + quoted, end - quoted
    return match[0][:start] + HIDDEN + match[0][end:]


def _marked(token: str) -> str:
    """REDACTED with a 16-bit checksum, so that two different tokens stay different."""
    import zlib  # not earlier: a damaged libz on LD_LIBRARY_PATH would crash preflight()'s caller

    return f"{HIDDEN}.{zlib.crc32(token.encode(errors='replace')) & 0xFFFF:04x}"


def _hide_digest(match: re.Match[str]) -> str:
    word = match[0]
    spack = re.fullmatch(r"[a-z2-7]{32}", word) and match.start()
    one_case = word.islower() or word.isupper()
    return _marked(word) if one_case and not spack and sum(map(str.isdigit, word)) > 2 else word


def _is_random(word: str) -> bool:
    """Upper case, lower case and digits in no order, unlike cudnnGetConvolution2dDescriptor."""
    if word.islower() or word.isupper() or (len(word) < 32 and not re.search(r"\d", word)):
        return False
    if "_" in word and sum(map(str.isupper, word)) < 3:  # Sleef_exp10d8_u35avx512f
        return False
    changes = len(re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=[a-z\d])|\d(?=[A-Za-z])", word))
    in_words = sum(map(len, re.findall(r"[a-z]{3,}", word)))
    return changes >= 0.3 * len(word) and in_words < 0.45 * len(word)
