"""A long log gives the same causes as its failure alone."""

import random
import re

import pytest
from support.doctor import doctor
from support.pastes import collect_env, pip_list, smi

import envdoctor
from envdoctor.api.explain import signatures
from envdoctor.logs import text as logtext
from envdoctor.logs.signatures import regex
from envdoctor.logs.whole import WholeLog
from envdoctor.logs.words import Letters, Words

ENTRIES = signatures().entries
FIELDS = ("pattern", "near", "anywhere", "unless_anywhere")
OOM = "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB"
STEPS = "step 17 of the run went well\n" * 40_000


@pytest.fixture
def small_passages(monkeypatch):
    """So that a text of a few pages is cut as often as one of megabytes."""
    monkeypatch.setattr(logtext, "PASSAGE", 8192)
    monkeypatch.setattr(logtext, "MARGIN", 4096)


def causes(text):
    return [(e.id, e.severity, e.summary, e.caused_by) for e in envdoctor.explain(text).findings]


def filler(seeded, size):
    """Lines of a job at work, cut to any length, so that a passage may end anywhere."""
    lines = (
        seeded.choice(["[rank3]: step {} went well\n", "\x1b[32m{}%\x1b[0m|###\r", "wrote {}\n\n"])
        for _ in range(size // 6)
    )
    return "".join(line.format(seeded.randrange(999)) for line in lines)[:size] + ".\n"


def wrapped(seeded, text):
    spaces = [each.start() for each in re.finditer(r"(?<=.{40}) ", text)]
    at = seeded.choice(spaces or [len(text)])
    return f"{text[:at]}\n{text[at + 1 :]}"


@pytest.mark.parametrize("part", range(4))
def test_every_example_gives_the_same_causes_wherever_a_long_log_is_cut(
    part, small_passages, monkeypatch
):
    seeded = random.Random(part)
    before, after = filler(seeded, 8192), filler(seeded, 6000)
    for entry in ENTRIES[part::4]:
        failure = seeded.choice([entry.example, entry.example, entry.near_miss])
        failure = wrapped(seeded, failure) if seeded.random() < 0.3 else failure
        # Some rules ask how the log ends, so the short one ends in the same kind of lines.
        alone = f"{before[-300:]}{failure}\n{after[:1000]}"
        start = seeded.randrange(len(failure) + 40)

        assert causes(f"{before[start:]}{failure}\n{after}") == causes(alone), failure


def test_the_words_of_a_text_never_rule_out_what_it_holds():
    texts = [text for each in ENTRIES for text in (each.example, each.near_miss)]
    far = {getattr(each, field) for each in ENTRIES for field in FIELDS[2:]}
    for index, text in enumerate(texts):
        log, entry = WholeLog([text]).only, ENTRIES[index // 2]
        for pattern in {*far, *(getattr(entry, field) for field in FIELDS)}:
            assert log.words.may_match(pattern) or not regex(pattern).search(log.text), pattern
        for phrase in entry.says:
            assert log.words.may_hold(phrase) or not any(log.places(phrase, (0, len(log.text)))), (
                phrase
            )


@pytest.mark.parametrize(
    "pattern, possible",
    [
        ("no gpu", False),
        (r"(?:no|0) gpus?|\bfound", True),
        (r"(?:no )?gpu_mem \d", True),
        (r"gpu(?! lost)", True),
        (r"gpu(?=.*lost)", False),
        (r"\bpu", False),
        (r"(?:lost)+", False),
        (r"\b(?:pu|ound) ", False),
        (r"gp\d+", False),
        (r"(found|lost)\s+gpu[_-]mem", True),
    ],
)
def test_a_regex_is_ruled_out_by_a_word_that_every_match_has(pattern, possible):
    assert Words.of("Found GPU_mem 3").may_match(pattern) == possible


def test_one_fatal_xid_is_found_among_thousands_that_differ_only_in_numbers():
    line = "NVRM: Xid (PCI:0000:01:00): {}, pid={}, name=python, Ch 00000008\n".format
    flood = "".join(line(31, pid) for pid in range(9000))

    assert causes(flood + line(79, 1) + flood)[0] == causes(line(79, 1))[0]


def test_a_missing_library_is_found_among_harmless_lines_about_the_same_library():
    failure = "ImportError: libcudnn.so.9: cannot open shared object file\n"
    noise = "node3:7 NCCL INFO libcudnn.so.9: cannot open shared object file\n" * 9000

    assert causes(noise) == []
    assert causes(noise + failure + noise) == causes(failure) != []


@pytest.mark.parametrize("seed", range(3))
def test_a_message_gives_the_same_causes_among_repeats_of_its_near_miss(seed, small_passages):
    for entry in random.Random(seed).sample(ENTRIES, 25):
        if " => " in entry.near_miss:
            continue  # the repeats would be one listing of ldd, and longer than these small margins
        few, many = (f"{entry.near_miss}\n" * count for count in (25, 150))

        long, short = (causes(f"{noise}{entry.example}\n{noise}") for noise in (many, few))

        # A near miss may be an error too, and then a rule or a signature may word the cause.
        assert [each[:2] for each in long] == [each[:2] for each in short]


def test_a_condition_holds_however_far_away_its_line_is():
    killed, limit = "./fit.sh: line 4:  9120 Killed   python fit.py\n", "JOB 5 DUE TO TIME LIMIT\n"
    hidden, failure = "export CUDA_VISIBLE_DEVICES=-1\n", "is_available() is False\n"

    assert causes(STEPS + killed + STEPS)
    assert not causes(STEPS + killed + STEPS + limit + STEPS)
    assert not causes(STEPS + limit + STEPS + killed + STEPS)
    assert causes(STEPS + hidden + STEPS + failure + STEPS) == causes(hidden + failure) != []


def test_reports_add_up_wherever_they_lie(small_passages):
    seeded = random.Random(0)
    for first, second in [
        (smi("470.82.01", "11.4"), pip_list("torch==2.5.1+cu124")),
        (collect_env(driver="470.82.01", available=False), collect_env()),
    ]:
        for size in range(7400, 8400, 50):
            text = filler(seeded, size) + first + filler(seeded, 20_000) + second

            assert causes(text) == causes(first + second) != []


def test_a_broken_machine_is_not_lost_among_many_healthy_ones():
    healthy = "".join(collect_env(driver=f"550.{n}.15") for n in range(54, 64))
    broken = collect_env(driver="470.82.01", available=False)

    assert causes(broken + healthy) == causes(broken) != []


def test_a_message_is_found_in_one_endless_line(small_passages):
    for size in range(8100, 8220, 7):
        assert causes(f"{'x' * size} {OOM} {'y' * 20_000}") == causes(OOM)


def test_a_long_log_from_a_pipe_keeps_its_line_numbers():
    done = doctor("explain", "-", input=f"{STEPS}{OOM}\n{STEPS}")

    assert done.returncode == 1 and "Line 40001 " in done.stdout


def test_an_unknown_failure_in_the_middle_is_named():
    diagnosis = envdoctor.explain(f"{smi()}{STEPS}Aborted\n{STEPS}")

    assert diagnosis.exit_status() == 3 and diagnosis.skipped[0].reason.endswith(": Aborted")


@pytest.mark.parametrize(
    "phrase, possible",
    [("status 3221", True), ("status 3222", False), ("xit sta", True), ("exit atus", False)],
)
def test_a_phrase_is_ruled_out_by_its_digits_and_by_the_ends_of_its_words(phrase, possible):
    assert Words.of("Exit status 1111\nExit status 3221\n").may_hold(phrase) == possible


@pytest.mark.parametrize(
    "phrase, possible", [("status 3221", True), ("status 3222", False), ("xit sta", True)]
)
def test_a_single_search_rules_out_a_phrase_by_its_digits(phrase, possible):
    assert Letters(b"exit status 1111\nexit status 3221\n").may_hold(phrase) == possible


def test_a_failure_that_was_caught_many_times_is_named_when_it_ends_the_run(small_passages):
    failure = (
        'Traceback (most recent call last):\n  File "/app/fit.py", line 3, in fetch\n'
        "    get()\nTimeoutError: no answer\n"
    )
    diagnosis = envdoctor.explain(f"{failure}Retrying\nstep 1 loss 2\n" * 400 + failure)

    assert "line 2404" in diagnosis.skipped[0].reason
    assert diagnosis.skipped[0].reason.replace("2404", "4") == (
        envdoctor.explain(failure).skipped[0].reason
    )


@pytest.mark.parametrize("blank", ["", "\n\n\n"])
def test_an_exception_is_read_wherever_it_lies_in_its_passage(blank, small_passages):
    failure = (
        'Traceback (most recent call last):\n  File "/app/fit.py", line 3, in <module>\n'
        "    import yaml\nModuleNotFoundError: No module named 'yaml'\n"
    )
    for count in range(500, 900, 40):
        text = f"a line of a job{blank}\n" * count + failure + "a line of a job\n" * 900

        assert causes(text) == causes(failure) != []


def test_a_log_of_short_lines_is_cut_by_their_number_and_loses_none():
    text = "".join(f"{number % 1000}\n" for number in range(200_000))
    parts = list(logtext.passages([text]))

    assert "".join(each.own for each in parts) == text
    assert max(each.text.count("\n") for each in parts) < 100_000
    for each in parts:
        assert each.text.startswith(f"{(each.number - 1) % 1000}\n")


@pytest.mark.parametrize(
    "failure",
    [
        "/src/a.c:3:10: fatal error: zlib.h: No such file or directory",
        "/usr/bin/ld: cannot find -lz: No such file or directory",
        "ModuleNotFoundError: No module named 'yaml'",
    ],
)
def test_an_event_is_found_among_lines_that_only_look_like_one(failure, small_passages):
    noise = "build: unit 3 has error code 0, and no Error(s)\n" * 500

    assert causes(f"{noise}{failure}\n{noise}") == causes(failure) != []


@pytest.mark.parametrize(
    "row",
    [
        "Name: torch\nVersion: 2.5.1+cu124",
        "torch 2.5.1+cu124",
        "**torch**==2.5.1+cu124",
        "`torch` 2.5.1+cu124",
    ],
)
def test_one_row_of_a_package_list_is_read_in_a_long_log(row, small_passages):
    first, gap = smi("470.82.01", "11.4"), filler(random.Random(0), 30_000)

    assert causes(f"{first}{gap}{row}\n{gap}") == causes(f"{first}{row}\n") != []


ERRORS = [
    "src/fast.c:3:10: fatal error: zlib.h: No such file or directory\ncompilation terminated.\n",
    "/usr/bin/ld: cannot find -lblas: No such file or directory\n",
    "CMake Error at CMakeLists.txt:5 (find_package):\n  Could NOT find ZLIB (missing: ZLIB_DIR)\n",
    "ERROR: Package 'foo' requires a different Python: 3.8.10 not in '>=3.9'\n",
]
ENDINGS = [
    ["Successfully installed foo-1.0\n"],
    ["ERROR: Failed building wheel for foo\n"],
    ["$ pip install bar\n", "Successfully installed bar-1.0\n"],
    ["Successfully installed foo-1.0\n", "make: *** [Makefile:3: all] Error 2\n"],
    ["epoch 1 loss 0.5\n"],
]


@pytest.mark.parametrize("error", ERRORS)
def test_what_came_of_an_error_counts_however_much_later_it_is_told(error, small_passages):
    def log(ending, lines):
        work = "".join(f"gcc -O2 -c src/part_{n}.c -o build/part_{n}.o\n" for n in range(lines))
        return work.join(["", error, *ending, ""])

    assert causes(log(ENDINGS[0], 500)) == [] != causes(log(ENDINGS[1], 500))
    for ending in ENDINGS:
        assert causes(log(ending, 500)) == causes(log(ending, 40)), ending


@pytest.mark.parametrize(
    "failure",
    [
        "No package 'zlib' found",
        "No package \u2018zlib\u2019 found",
        "Command 'cmake' not found, but can be installed with:",
        "fast.c(3): fatal error C1083: Cannot open include file: 'zlib.h': No such file",
        "fast.c(9) : error C2065: 'M_PI': undeclared identifier",
    ],
)
def test_an_event_is_found_among_lines_that_have_its_words_alone(failure, small_passages):
    noise = "cache: no package is new, error code 0, a stamp was not found\n" * 500
    long, short = (envdoctor.explain(f"{e}{failure}\n") for e in (noise, ""))

    def answer(diagnosis):
        reasons = [re.sub(r"line \d+", "", each.reason) for each in diagnosis.skipped]
        return [each.summary for each in diagnosis.findings], reasons

    assert answer(long) == answer(short) != answer(envdoctor.explain(noise))
