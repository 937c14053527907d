"""Tells from the paths and tools that a log names which kind of machine printed it."""

from envdoctor.facts.log import LogSystem
from envdoctor.logs.whole import WholeLog

# For each field of LogSystem, the signs of each value. The first value with a sign wins.
_SIGNS = {
    "platform": {
        "win32": r":\\\w[^\\\n]{0,40}\\|\.dll\b|\bwin_amd64\b|\bwin-64\b",
        "darwin": r"\.dylib\b|/opt/homebrew/|/Library/(?:Developer|Frameworks)/|Xcode\.app|mach-o"
        r"|-darwin|\bmacosx[_-]\d|\bosx-(?:arm)?64\b|AppleClang|(?<![\w:/])/Users/",
        "linux": r"-linux-gnu|/home/|/usr/|/root/|\.so\b|\blinux[_-](?:x86_64|aarch64|64)\b",
    },
    "family": {
        "debian": r"\bUbuntu\b|\bDebian\b|/lib/\w+-linux-gnu/|/dist-packages/|\bapt-get\b",
        "fedora": r"redhat-linux|\bRed Hat\b|\bFedora\b|\bCentOS\b|\.el\d+[._]|\b(?:dnf|yum) ",
        "suse": r"suse-linux|\bzypper\b",
        "alpine": r"alpine-linux|\bapk add\b",
    },
    "installer": {
        "pixi": r"[/\\]\.pixi[/\\]|\bpixi (?:add|install|run)\b",
        "poetry": r"pypoetry|\bpoetry (?:add|install|run|lock)\b",
        "uv": r"\buv (?:pip|add|sync|run|lock)\b|[/\\]uv[/\\](?:builds|sdists|archive|python)",
        "conda": r"(?:conda|miniforge|mambaforge|mamba)\d?[/\\]"
        r"|\b(?:conda|mamba) (?:install|create)",
        "pip": r"\bpip3? install\b|pip-(?:install|build|req)-|Requirement already satisfied",
    },
    "gpu_vendor": {
        "amd": r"\bROCm\b|\bHIP (?:error|out of|GPUs\b)|\bamdgpu\b|\bgfx\d{3}"
        r"|\bhipError|\brocBLAS\b",
        "intel": r"\bXPU\b|\bLevel.Zero\b",
        "nvidia": r"\bNVIDIA\b|\bCUDA\b|\bnvcc\b|\bcuDNN\b|\bNVRM\b",
    },
}
PATTERNS = tuple(sign for signs in _SIGNS.values() for sign in signs.values())


def system_of(log: WholeLog) -> LogSystem:
    def value(signs: dict[str, str]) -> str:
        return next((name for name, sign in signs.items() if log.anywhere(sign)), "")

    return LogSystem(**{field: value(signs) for field, signs in _SIGNS.items()})
