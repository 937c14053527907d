"""The sections in which pytest shows the output of tests that passed, or failed as expected."""

import re

from envdoctor.logs.forms.block import Block

_START = r"=== (?:X?PASSES|XFAILURES) ==="
_END = r"=== .{1,200} ===|\d (?:x?passed|x?failed|errors?)\b.{0,200} in \d+\.\d+s"


def without_passed_tests(block: Block, inside: bool, last: bool) -> tuple[Block, bool]:
    """`inside` is whether the block starts in such a section; it is returned for the next one."""
    if not inside and not re.search(_START, block.text):
        return block, False
    lines = block.text.split("\n")
    first = 0
    for index, line in enumerate(lines):
        if inside and re.search(_END, line):
            lines[first:index], inside = [""] * (index - first), False
        if re.search(_START, line):
            first, inside = index + 1, True
    if inside and not last:  # a paste that was cut short may go on with anything
        lines[first:] = [""] * (len(lines) - first)
    return Block("\n".join(lines), block.numbers), inside
