"""Runs the trials in order, and puts together what they found."""

import os
import re
from collections.abc import Iterator
from itertools import chain

from envdoctor.building.plan import Plan
from envdoctor.building.runner import Runner
from envdoctor.building.trials import tools
from envdoctor.building.trials.bench import Bench
from envdoctor.building.trials.compiling import can_compile, compile_some
from envdoctor.building.trials.elsewhere import with_other_copy
from envdoctor.building.trials.generated import try_generated
from envdoctor.building.trials.groups import Group, batches, covering, grouped
from envdoctor.building.trials.headers import HeaderScan
from envdoctor.building.trials.libraries import try_links
from envdoctor.building.trials.symbols import try_symbols
from envdoctor.facts.build_run import BuildNeed, BuildRun, GpuTargets

_OUT_OF_TIME = "the trials ran out of time; ENVDOCTOR_DEADLINE gives more"
_ARCHITECTURE_VARIABLE = r"ARCH|GENCODE|COMPUTE|CAPABILIT|(?:^|_)SMS?(?:_|$)"
_ARCHITECTURE_LIST = r"(?:(?:sm_|compute_)?\d+\.?\d[af]?(?:\+PTX|-real|-virtual)?[ ;,]*){1,40}"


def try_lines(runner: Runner, plan: Plan) -> BuildRun:
    bench = Bench(runner, plan)
    if plan.configure.status is None:
        bench.unchecked.append(f"{plan.system} ran out of time; ENVDOCTOR_DEADLINE gives more")
    elif plan.configure.status:
        bench.needs += bench.checkout.named_in(plan.configure.output, runner.cwd)
    groups = tools.find_programs(bench, grouped(plan.compiles))
    bench.needs += _missing_sources(bench)
    tools.try_architectures(bench, groups)
    tools.try_compilers(bench, groups)
    headers, fresh = HeaderScan(bench), can_compile(bench)
    try_generated(bench, groups, headers)
    work = [(g, batch) for g in groups if g.has_headers for batch in batches(covering(g))]
    chosen = [(group, source) for group, batch in work for source in batch]
    title = "Looking for headers"
    sound = list(chain(*bench.each(title, lambda each: headers.scan_all(*each), work)))
    try_links(bench)
    faulty = bench.failures or any(need.state in ("missing", "wrong") for need in bench.needs)
    unsound = {id(group) for (group, _), ok in zip(chosen, sound, strict=True) if not ok}
    ready = [each for each, ok in zip(chosen, sound, strict=True) if ok and id(each[0]) in unsound]
    ready += [(g, s) for g in groups if g.has_headers and id(g) not in unsound for s in g.sources]
    began = runner.cpu_seconds()
    compiled = 0 if faulty or plan.configure.status or not fresh else compile_some(bench, ready)
    all_tried = 0 < compiled == len(plan.compiles) and not (plan.unchecked or bench.unchecked)
    linked = all_tried and try_symbols(bench, runner.cpu_seconds() - began)
    if any(need.kind == "lfs" for need in bench.needs) and bench.which("git-lfs", "/"):
        bench.needs.append(runner.tool("git-lfs"))
    if runner.seconds_left() <= 0 and plan.configure.status is not None:
        bench.unchecked.append(_OUT_OF_TIME)
    needs = {(n.name, n.kind, n.state): n for n in (*plan.needs, *bench.needs)}
    return BuildRun(
        plan.system,
        plan.configure,
        tuple(with_other_copy(need, runner.env) for need in needs.values()),
        tuple(bench.failures.values()),
        tuple(dict.fromkeys((*plan.unchecked, *bench.unchecked))),
        sources=len(plan.compiles),
        scanned=len(chosen),
        compiled=compiled,
        linked=linked,
        source_folder=plan.source_folder,
        build_folder=plan.build_folder,
        isolated=plan.isolated,
        later_errors=tuple(plan.later_errors),
        cache_files=tuple(plan.cache_files),
        checkout=bench.checkout.top if bench.checkout.is_git else "",
        searched=_searched_environments(bench, groups),
        gpu_targets=_gpu_targets(bench, groups),
    )


def _missing_sources(bench: Bench) -> Iterator[BuildNeed]:
    for path in dict.fromkeys((*(line.source for line in bench.plan.compiles), *bench.plan.inputs)):
        if os.path.exists(path) or bench.is_generated(path):
            continue
        if submodule := bench.checkout.empty_submodule(path):
            yield BuildNeed(submodule, "submodule", "missing")
        elif not bench.is_own(path) and re.search(r"\.(?:a|so[.\d]*)$", path):
            yield BuildNeed(path, "library", "missing")
        elif path in bench.plan.inputs and not bench.plan.fetches:
            yield BuildNeed(path, "file", "missing")


def _searched_environments(bench: Bench, groups: list[Group]) -> tuple[str, ...]:
    """The folders of NVIDIA's wheels, and of conda's environment, that this build looks in."""
    env = bench.plan.env or bench.runner.env
    looked_in = (
        r"(?:ROOT|HOME|DIR|PREFIX_PATH|INCLUDE(?:_PATH)?|FLAGS|ARGS)$|^(?:CPATH|LIBRARY_PATH)"
    )
    looked_in += r"|^(?:CU|NCCL|PKG_CONFIG).*PATH$"
    texts = [
        value for name, value in env.items() if re.search(looked_in, name) and "CONDA" not in name
    ]
    texts += [
        *bench.runner.argv[1:],
        *(folder for each in groups for folder in each.include_folders),
    ]
    texts += [
        need.path
        for need in (*bench.plan.needs, *bench.needs)
        if need.kind == "package" or need.name == "cmake"
    ]
    texts += [bench.which(each.compiler, each.cwd) for each in groups]
    texts += [env.get("CC", ""), env.get("CXX", "")]
    whole = "\n".join(texts)
    found = re.findall(r"/[^\s:;=]*-packages/nvidia(?:/\w+)?", whole)
    if (conda := env.get("CONDA_PREFIX")) and conda in whole:
        found.append(conda)
    # conda's compilers search their own environment, active or not, and not /usr.
    for need in (*bench.plan.needs, *bench.needs):
        real = os.path.realpath(need.path) if need.kind == "tool" else ""
        if prefix := re.match(r"(.+)/bin/\w+-conda\w*-linux-gnu-(?:g?cc|[gc]\+\+|gfortran)$", real):
            found.append(prefix[1])
    return tuple(dict.fromkeys(found))


def _gpu_targets(bench: Bench, groups: list[Group]) -> GpuTargets | None:
    output = "\n".join(each.output for each in (bench.plan.configure, *bench.failures.values()))
    if not re.search(tools.REFUSED_ARCHITECTURE, output):
        return None
    named = [each.compiler for each in groups if each.is_nvcc] + re.findall(r"/\S+/nvcc\b", output)
    nvcc = next(filter(None, (bench.which(each, "/") for each in (*named, "nvcc"))), "")
    listed = bench.run([nvcc, "--list-gpu-arch"], bench.folder).output if nvcc else ""
    variables = {
        name: value
        for name, value in bench.runner.env.items()
        if re.search(_ARCHITECTURE_VARIABLE, name) and re.fullmatch(_ARCHITECTURE_LIST, value)
    }
    return GpuTargets(tuple(re.findall(r"(?m)^compute_(\d+)$", listed)), variables)
