"""The engine, on small rule sets of its own."""

import sys
import textwrap
import threading
from dataclasses import replace
from types import ModuleType

import pytest
from support.build import write

from envdoctor.engine.collect import collect
from envdoctor.engine.evaluate import evaluate
from envdoctor.engine.rank import rank
from envdoctor.engine.registry import Registry, load
from envdoctor.engine.trials import try_remedies
from envdoctor.host import Host
from envdoctor.model.finding import EVERYTHING, Finding, Severity
from envdoctor.model.target import Policy, Target

PRELUDE = """
from dataclasses import dataclass
from envdoctor.plugin import *

@dataclass(frozen=True)
class A(Fact, key="a"):
    value: str = ""

@dataclass(frozen=True)
class B(Fact, key="b"):
    value: str = ""

@probe
def b() -> B:
    return B()

@check("b.fine")
def fine(b: B):
    yield from ()

def bad(subject="x", **more):
    return Finding(Severity.ERROR, subject=subject, summary="bad", **more)
"""
USES_A = """
@check("a.bad")
def uses(a: A):
    yield bad()
"""


@pytest.fixture
def run(monkeypatch):
    def run(source, target=None, tried=True, names=None, **policy):
        module, target = ModuleType("rules"), target or Target()
        vars(module).update(names or {})
        monkeypatch.setitem(sys.modules, "rules", module)
        exec(PRELUDE + textwrap.dedent(source), vars(module))
        registry = Registry()
        registry.add(module)
        with Host(deadline=0.5) as host:
            snapshot = collect(registry, host, target, registry.facts_for(registry.checks))
            snapshot = try_remedies(registry, host, target, snapshot) if tried else snapshot
        return evaluate(registry, replace(snapshot, policy=Policy(**policy)))

    return run


def gives(expression):
    return f"@probe\ndef a() -> A | Absent | Unknown:\n    return {expression}\n{USES_A}"


def test_an_unknown_fact_skips_its_check_with_the_reason(run):
    diagnosis = run(gives("Unknown('denied')"))
    assert [(each.id, each.reason) for each in diagnosis.skipped] == [("a.bad", "denied")]
    assert (diagnosis.passed, diagnosis.exit_status()) == (("b.fine",), 0)


def test_an_absent_fact_is_neither_a_pass_nor_a_skip(run):
    diagnosis = run(gives("Absent()"))
    assert (diagnosis.passed, diagnosis.skipped) == (("b.fine",), ())


@pytest.mark.parametrize("missing", ["Absent('no card')", "Unknown('no card')"])
def test_a_required_check_without_a_verdict_exits_3(run, missing):
    diagnosis = run(gives(missing), require=("a.bad", "b.fine"))
    assert (diagnosis.unmet, diagnosis.exit_status()) == (("a.bad",), 3)
    assert "no card" in diagnosis.skipped[0].reason


@pytest.mark.parametrize("fault", ["1 / 0", "exit(0)", "'rubbish'", "never.wait(30)"])
def test_a_probe_that_crashes_or_hangs_costs_only_its_own_fact(run, fault):
    never = threading.Event()
    diagnosis = run(gives(fault), names={"never": never, "exit": sys.exit})
    never.set()
    assert diagnosis.passed == ("b.fine",)
    assert [(each.id, each.crashed) for each in diagnosis.skipped] == [("a.bad", True)]
    assert diagnosis.exit_status() == 3


def test_a_finding_outranks_a_crashed_check_in_the_exit_status(run):
    diagnosis = run(gives("A()") + "@check('b.crash')\ndef crash(b: B):\n    yield 1 / 0")
    assert "ZeroDivisionError" in diagnosis.skipped[0].reason
    assert (diagnosis.exit_status(), diagnosis.exit_status("never")) == (1, 3)


def test_no_verdict_at_all_is_not_healthy(run):
    assert run("", ignore=("b.fine",)).exit_status() == 3


def test_probes_that_need_each_other_are_reported(run):
    assert run("@probe\ndef a(other: A) -> A:\n    return A()" + USES_A).exit_status() == 3


def test_checks_see_only_allow_listed_variables(run):
    source = "@check('a.env')\ndef env(target: Target):\n    yield bad(' '.join(target.env))"
    env = {
        "CUDA_HOME": "/x",
        "HF_TOKEN": "s",
        "NCCL_API_KEY": "s",
        "TF_VAR_db": "s",
        "EDITOR": "vi",
    }
    assert run(source, Target(env)).findings[0].subject == "CUDA_HOME"


def test_ignoring_a_cause_unfolds_its_symptom(run):
    source = gives("A()") + "@check('z.cause', explains=('a.bad',))\ndef cause():\n    yield bad()"
    assert [(f.id, f.caused_by) for f in run(source).findings] == [
        ("z.cause", None),
        ("a.bad", "z.cause"),
    ]
    assert [(f.id, f.caused_by) for f in run(source, ignore=("z.cause",)).findings] == [
        ("a.bad", None)
    ]


REMEDIES = """
@probe
def a(target: Target) -> A:
    return A(target.env.get("OMP_NUM_THREADS", ""))

@check("a.bad")
def uses(a: A):
    if a.value != "2":
        yield bad(remedies=tuple((Edit("set", "OMP_NUM_THREADS", n),) for n in {}))
"""


def test_only_a_remedy_that_removes_the_finding_is_offered(run):
    assert run(REMEDIES.format("'12'")).findings[0].fix[-1] == "export OMP_NUM_THREADS=2"
    assert run(REMEDIES.format("'13'")).findings[0].fix == ()


def test_a_remedy_that_was_not_tried_is_only_suggested(run):
    assert run(REMEDIES.format("'1'"), tried=False).findings[0].fix[0].startswith("This may help")


def finding(id, severity="error", **more):
    return Finding(Severity(severity), id=id, **{"subject": id, "summary": "", **more})


def test_order_is_severity_then_observed_then_layer():
    expected = [
        finding("limits.disk", observed=True),
        finding("driver.too-old"),
        finding("python.cpu-build"),
        finding("gpu.mixed", "warning"),
        finding("driver.missing", "note"),
    ]
    assert list(rank(reversed(expected), {})) == expected


def test_a_symptom_folds_only_under_a_cause_that_affects_its_subject():
    cause = finding("cuda.x", "warning", affects=("liba",))
    symptoms = [finding("loader.y", subject=name) for name in ("liba", "libb")]
    ranked = rank([*symptoms, cause], {"cuda.x": {"loader.y"}})
    assert [(f.subject, f.caused_by) for f in ranked] == [
        ("libb", None),
        ("cuda.x", None),
        ("liba", "cuda.x"),
    ]


def test_two_findings_that_explain_each_other_leave_one_root():
    pair = [finding(id, affects=(EVERYTHING,)) for id in ("gpu.x", "driver.y")]
    ranked = rank(pair, {"gpu.x": {"driver.y"}, "driver.y": {"gpu.x"}})
    assert [(f.id, f.caused_by) for f in ranked] == [("driver.y", None), ("gpu.x", "driver.y")]


def test_a_note_never_hides_an_error():
    pair = [finding("a.x", "note", affects=(EVERYTHING,)), finding("b.y")]
    assert [f.caused_by for f in rank(pair, {"a.x": {"b.y"}})] == [None, None]


def test_a_plugins_facts_probes_and_checks_are_found_in_sub_packages(tmp_path, monkeypatch):
    imports = "from envdoctor.plugin import *\nfrom deep.facts.disks.scratch import Scratch\n"
    sources = {
        "facts/disks/scratch.py": "from dataclasses import dataclass\n"
        "from envdoctor.plugin import Fact\n"
        "@dataclass(frozen=True)\nclass Scratch(Fact, key='site.scratch'):\n    path: str\n"
        "@dataclass(frozen=True)\nclass Quota(Fact, key='site.quota'):\n    size: int\n",
        "probes/linux/scratch.py": f"{imports}@probe\ndef find() -> Scratch:\n"
        "    return Scratch('/scratch')\n",
        "checks/site/full.py": f"{imports}@check('site.full')\ndef full(scratch: Scratch):\n"
        "    yield Finding(Severity.ERROR, subject=scratch.path, summary='It is full')\n",
    }
    for name, source in sources.items():
        path = write(tmp_path / "deep" / name, source)
        for folder in path.parents[:3]:
            write(folder / "__init__.py", "")
    write(tmp_path / "deep-1.dist-info/entry_points.txt", "[envdoctor.plugins]\ndeep = deep\n")
    monkeypatch.syspath_prepend(tmp_path)

    registry = load()
    registry.checks = [check for check in registry.checks if check.role.name == "site.full"]
    registry.areas = []
    with Host() as host:
        snapshot = collect(registry, host, Target(), registry.facts_for(registry.checks))

    assert {"site.scratch", "site.quota"} <= registry.facts.keys() and not registry.broken
    assert [each.subject for each in evaluate(registry, snapshot).errors] == ["/scratch"]


@pytest.mark.parametrize(
    "finding",
    ["bad(None)", "bad(fix=(...))", "bad(evidence=[3])", "Finding(1, subject='x', summary='y')"],
)
def test_a_malformed_finding_costs_only_its_own_check(run, finding):
    diagnosis = run(f"@check('a.bad')\ndef uses(b: B):\n    yield {finding}\n")

    assert [(each.id, each.crashed) for each in diagnosis.skipped] == [("a.bad", True)]
    assert (diagnosis.passed, diagnosis.exit_status()) == (("b.fine",), 3)


def test_a_step_that_announces_a_command_and_has_none_is_joined_to_the_reason(run):
    fix = "('Install it:', 'It is managed.', 'Or run:', Command('true'), 'Then retry.')"
    (finding,) = run(f"@check('a.bad')\ndef uses(b: B):\n    yield bad(fix={fix})\n").findings

    assert finding.fix == ("Install it: It is managed.", "Or run:", "true", "Then retry.")
