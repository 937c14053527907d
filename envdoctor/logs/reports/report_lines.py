"""Recognises the lines of pasted reports, and the greetings that people write around them.

No list of failures can be complete, so a line must show that it is harmless: by the layout of a
report, or by being a command or a greeting.
"""

import re
from collections.abc import Iterator, Sequence

_NO_METRIC = r"(?!-?\d*\.\d+(?:e[-+]\d+)?%?(?:$|[,;)\]]| [|-] | [\w/]+[:=]))"  # "test error: 0.12"
# Written as a signature's regex. It outranks any layout, so it must fit no line of a report.
FAILURE = (
    rf"^Traceback \(most|^[\w.]*(?:Error|Exception): {_NO_METRIC}"
    rf"|\b(?:fatal|error|panic)(?:\[\w+\])?: {_NO_METRIC}"
    r"|^CMake Error|Check failed|Segmentation fault|\(core dumped\)|errors occurred"
    r"|^(?:Aborted|Killed|Terminated|Bus error|Illegal instruction)\b|\bmake(?:\[\d+\])?: \*\*\*"
    r"|build stopped|\b(?:exit(?:ed)?|return(?:ed)?)[\s_]?(?:with )?(?:\w+ )?(?:code|status)"
    r"""["':=\s]{1,4}(?!0\b)[-\d]|\bExited \([1-9]|\bnon-?zero exit|^rc=[1-9]"""
    r"|\b(?:by|on|with|received|caught) signal\b|(?-i:\bSIG(?:SEGV|ABRT|KILL|TERM|BUS|ILL|FPE)\b"
    r"|\b(?:FAILED|CANCELLED|CrashLoopBackOff)\b|^Result = FAIL)"
)
TROUBLE = re.compile(
    r"(?i)(?<![\w/.-])(?:err(?:or|no)?s?|exceptions?|fail\w*|fatal|abort\w*|kill\w*|crash\w*"
    r"|panic\w*|die[sd]|dead|stop(?:s|ped)|terminat\w+|hang(?:s|ing)?|hung|stuck|freez\w+"
    r"|br(?:oke|eak)\w*|time[ds]? ?out|denied|refused|invalid|unable|cannot|\w+n['\u2019]t"
    r"|(?<!could )not(?! affected)|never|(?<!anything )wrong|evicted|lost|g[ai]v\w+ up"
    r"|interrupt\w*|trap|shut\w* ?down|nan|bad|(?-i:\w+Error))\b"
)
_HARMLESS_VALUE = re.compile(
    r"(?i)(?:0|no|yes|none|n/a|true|false|(?:en|dis)abled|not (?:active|set|supported|applicable"
    r"|installed|found|available|affected)|<not set>|could not collect.*)$"
)
# Lines whose layout leaves no room for a message.
_ROW = re.compile(
    r"""(?x)[\W\d_]*$
    | (?:\[(?:pip3?|conda|uv)\]\ |-\ )?[A-Za-z_][\w.-]*(?:==|=|\ +)v?\d+(?:\.\d|[a-z]\b|\d{3})
        \S*(?:\ +\S+){0,2}$                                      # a package
    | \[(?:pip3?|conda|uv)\] | [\w.-]+\ @\ \S+$ | -e\ \S+$
    | [\w.+-]+\ {2,}\d\S*\ {2,}\S+(?:\ {2,}\S+)?$                # conda list
    | (?:export\ |declare\ -x\ |set\ )?[A-Za-z_][\w()]*=         # a variable
    | \S+\.so\S*\ (?:=>|\(0x) | (?:[A-Za-z]:\\|/)\S*$ | [-dl][-rwxs]{9}\W  # ldd and ls
    | ['"]\S+\.exe['"].*\ Loaded\                                # Visual Studio
    | --\ (?!Configuring\ incomplete)                            # CMake's progress
    | (?:```|~~~)\w*$ | </?(?:details|summary|pre|code)\b | <!--.*-->$
    | (?:\([\w.-]+\)\ )?(?:\[?[\w.-]+@[^$\#%]{1,120}|[\w.~/-]*)[$\#%](?:\ |$)
        (?<!^\#\ )(?<!\d%\ )                                     # a prompt
    | (?:\([\w.-]+\)\ )?(?:PS\ )?[A-Z]:\\[^>]*> | >>>|\.\.\.\ |In\ \[\d+\]:|[!\u276f\u279c]\ ?\w
    | Vulnerability\ [\w -]+:
    """
)
_FIXED_TEXT = re.compile(
    r"Collecting environment info|Copyright \(|Built on |Cuda compilation tools|Build cuda_"
    r"|nvcc: NVIDIA|This is free software|warranty; not even|\S*(?:gcc|g\+\+|cc|c\+\+)\S* \(.*\d"
    r"|(?:\w+ )?(?:gcc|clang|cmake) version \d|CMake suite|Microsoft \(R\)|Using built-in specs"
    r"|Python \d\.\d|Type \"help\"|\[(?:GCC|Clang) \d|Linux \S+ \d\.\d|No LSB modules"
    r"|\w{3} \w{3} [ \d]\d [\d:]{8} (?:\w+ )?\d{4}$|No running processes|Copy-and-paste the text"
    r"|\S*deviceQuery|CUDA Device Query|Detected \d+ CUDA|Result = PASS|GPU \d+: .*\(UUID"
    r"|DeepSpeed |NOTE: Ops not installed|runtime if needed|meet the required dep|JIT compiled ops"
    r"|.*\.{2,} \[?(?:OKAY|YES|NO|compatible)\]?$|(?:GPU|NIC)\d+\s"
    r"|GPU [\dA-F:.]+$|[A-Z#]{1,4} += [A-Z]"
    r"|(?:index|name|driver_version|timestamp|gpu_name)(?:, [\w. \[\]%]+)*$"
    r"|(?:\d+, )?(?:NVIDIA|Tesla|GeForce|Quadro) [\w -]+(?:, [^,]+)*$"
    r"|(?:Out\[\d+\]: )?(?:True|False|None|N/A|'[\w .+-]*'|\[[\w', ]*\]|v?\d+\.\d\S*)$"
    r"|Package +Version|(?:nvidia-smi|nvcc|pip3?|conda|python3?|gcc|ldd|clinfo|env|uname)"
    r"(?: (?:list|freeze|show \S+|-\S+|\S+[./]\S+))*$"
    r"|envdoctor report"
)
_FIELD = re.compile(r"(?P<label>\S.{0,100}?)(?:\s*:(?:\s+|$)|\s{2,}|\t| \.{2,} | = )(?P<value>.*)")
_LAYOUT = re.compile(r"[|+\u2500-\u257f]|#+ |[-*] |\*\*|(?:==|__|--).*(?:==|__|--)$|.*:$")
_SUBJECT = re.compile(
    r"(?i)\b(?:versions?|cuda|cudnn|gpus?|cpu|driver|python|os|platform|compiler|torch|devices?"
    r"|target|model|location|requires|required-by|installeddir|name|channels|dependencies"
    r"|license|nvsmi|info|information|environment|system|hardware|software|packages)\b"
)
_PROSE = re.compile(r"(?<!\S)[^\W\d_A-Z]{2,}(?![^\s.,!;])")
_PERSON = re.compile(
    r"(?i)\b(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening)|thanks?|thx|cheers"
    r"|regards|my|our|(?-i:I)(?:'m| am| have| ran| use)|here(?: is| are|'s)|below|attached"
    r"|as requested|appreciated?|output of|fyi"
    r"|hallo|danke|bonjour|merci|hola|gracias)\b|^best\b|\?$|你好|谢谢"
    r"|^(?:(?:the|system|environment|env|setup|versions?|info\w*|details|output|and)\W*)+$"
)
# The first and last lines of prose that belongs to a report.
_BLOCKS = [
    (re.compile(first), re.compile(last))
    for first, last in (
        ("License:", "Location:"),  # pip show
        (r"(?:NOTE|WARNING)  \S|\*\*(?:Note|Warning): ", r".{0,80}checks? passed"),  # our findings
        (r"No problems found\. |\d+ problems?\. |.{0,80}Not checked:", r".{0,1000}\.$"),
    )
]
_MAX_BLOCK = 3000
_MAX_LINE = 1000


def other_lines(lines: Sequence[str]) -> Iterator[int]:
    """The indexes of the lines that are no part of a report, no command and no greeting."""
    filled = [(i, line[:_MAX_LINE]) for i, line in enumerate(lines) if line.strip()]
    texts = ["", *(line for _, line in filled), ""]
    block_end = -1
    for (index, line), before, after in zip(filled, texts, texts[2:], strict=False):
        for first, last in _BLOCKS:
            if first.match(line) and not first.match(before):
                rest = enumerate(lines[index : index + _MAX_BLOCK], index)
                block_end = max(block_end, next((i for i, each in rest if last.match(each)), -1))
        if index > block_end and not _is_harmless(line, before, after):
            yield index


def _is_harmless(line: str, before: str, after: str) -> bool:
    text = line.strip()
    if _ROW.match(text) or _FIXED_TEXT.match(text):
        return True
    field = _FIELD.fullmatch(text.replace("**", ""))
    inside = _has_layout(before) and _has_layout(after)
    if field and _HARMLESS_VALUE.match(field["value"]):
        return True
    heading = _indent(after) > _indent(line) and _has_layout(after)
    if heading and inside and line[0].isspace():
        return True  # such as "ECC Errors"
    if TROUBLE.search(text):
        return False
    signs_off = len(text.split()) <= 3 and before.endswith(",") and _PERSON.search(before)
    if _PERSON.search(text) or signs_off or text.startswith("#"):
        return True
    if _LAYOUT.match(text) and (inside or _SUBJECT.search(text) or text[0] == "|"):
        return True
    if inside and (line[0].isspace() or re.fullmatch(r"[-=]{3,}", after)):
        return True
    if heading and _FIELD.fullmatch(after.strip()) and text[0].isupper():
        return True
    if not field:
        return False
    # Programs complain as "name: some words", which looks like a field.
    label, value = field["label"], field["value"]
    if _SUBJECT.search(label) and not re.fullmatch(r"[a-z0-9]+", label):
        return True
    if _PROSE.search(value):
        return inside and text[0].isupper()
    among_fields = any(_FIELD.fullmatch(each.strip()) for each in (before, after))
    return bool(re.search(r"\d\.\d|/\w", value)) or (
        among_fields and (inside or not line[0].islower())
    )


def _has_layout(line: str) -> bool:
    text = line.strip()
    layouts = (_ROW, _FIXED_TEXT, _FIELD, _LAYOUT)
    return bool(text) and (line[0].isspace() or any(each.match(text) for each in layouts))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
