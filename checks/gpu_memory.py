"""GPU memory, and who holds it."""

from collections.abc import Iterator

from envdoctor.facts.gpu_selection import VARIABLE
from envdoctor.facts.gpus import Gpu, GpuProcess, Gpus
from envdoctor.model.record import replace
from envdoctor.model.sizes import format_size
from envdoctor.plugin import Absent, Edit, Finding, Severity, Target, Unknown, check, row

from .driver_stack import why_not_judged
from .tables_gpus import threshold
from .workload import Workload

_WAIT = "Wait for those programs to end, or stop them if they are yours."


@check("gpu.memory-low")
def held_by_others(
    target: Target, gpus: Gpus, workload: Workload
) -> Iterator[Finding | Absent | Unknown]:
    """Other programs fill a visible GPU, or hold it in exclusive mode."""
    if reason := why_not_judged(gpus, workload):
        yield reason
        return
    visible = [_as_seen(gpu, target) for gpu in gpus.visible]
    free = [gpu for gpu in visible if not _is_locked(gpu) and not _is_full(gpu)]
    enough = len(free) >= (target.needs.gpus or len(visible)) and visible[:1] == free[:1]
    # In a paste, the programs on a busy GPU are most likely its author's own job.
    own_job = target.pasted and any(gpu.utilization for gpu in visible if gpu not in free)
    severity = Severity.WARNING if workload.wants_gpu and not (enough or own_job) else Severity.NOTE
    for gpu in visible:
        if _is_locked(gpu):
            summary = f"{gpu.label} is in exclusive mode, and another program holds it"
        elif _is_full(gpu) and not target.needs.gpu_memory:
            summary = f"{gpu.label} has only {_free_words(gpu)}"
        else:
            continue
        yield Finding(
            Severity.ERROR if _is_locked(gpu) and workload.wants_gpu and not free else severity,
            subject=gpu.label,
            summary=summary,
            evidence=_holders(gpu),
            fix=(_WAIT,),
            remedies=_use_only(free, target),
            observed=True,
        )


@check("gpu.memory-low", when=lambda target: bool(target.needs.gpu_memory))
def below_need(
    target: Target, gpus: Gpus | Absent, workload: Workload
) -> Iterator[Finding | Unknown]:
    """A GPU that the job will use has less free memory than it needs."""
    needed = target.needs.gpu_memory or 0
    visible = [] if isinstance(gpus, Absent) else [_as_seen(gpu, target) for gpu in gpus.visible]
    if not visible and (workload.other_vendor or workload.nvidia_present):
        yield Unknown("there is no NVIDIA GPU whose memory could be measured")
    elif not visible and not target.needs.gpus:  # which has its own finding
        yield Finding(
            Severity.ERROR,
            subject="--need gpu_memory",
            summary=f"The job needs {format_size(needed)} of GPU memory, but there is no GPU",
            fix=("Run it on a machine with a GPU.",),
        )
    roomy = [gpu for gpu in visible if (gpu.memory_free or 0) >= needed]
    has_choice = len(roomy) >= (target.needs.gpus or len(visible))
    for gpu in visible[: target.needs.gpus] if has_choice else visible:
        too_small = gpu.memory_total is not None and gpu.memory_total < needed
        if gpu.memory_free is None and not too_small:
            yield Unknown(f"the driver does not tell the free memory of {gpu.label}")
        elif gpu not in roomy:
            yield Finding(
                Severity.WARNING if has_choice else Severity.ERROR,
                subject=gpu.label,
                summary=f"{gpu.label} has {_free_words(gpu)}; the job needs {format_size(needed)}",
                evidence=() if too_small else _holders(gpu),
                fix=("Use a larger GPU, or a smaller batch or model." if too_small else _WAIT,),
                remedies=_use_only(roomy, target),
                observed=True,
            )


def _as_seen(gpu: Gpu, target: Target) -> Gpu:
    """Under MIG a program gets one instance. What the job itself holds counts as free."""
    if gpu.mig:
        named = target.env.get(VARIABLE, "").partition(",")[0]
        part = next((each for each in gpu.mig if named and each.uuid.startswith(named)), gpu.mig[0])
        gpu = replace(part, index=gpu.index)
    own = sum(each.memory or 0 for each in gpu.processes if each.own)
    return gpu if gpu.memory_free is None else replace(gpu, memory_free=gpu.memory_free + own)


def _others(gpu: Gpu) -> list[GpuProcess]:
    return [each for each in gpu.processes if not each.own]


def _is_locked(gpu: Gpu) -> bool:
    # Exclusive mode is how the MPS server is meant to run; it then serves all comers.
    holders = [each for each in _others(gpu) if not each.name.startswith("nvidia-cuda-mps")]
    shared = len(holders) < len(_others(gpu))
    return gpu.compute_mode == "exclusive" and bool(holders) and not shared


def _is_full(gpu: Gpu) -> bool:
    if gpu.memory_free is None or not gpu.memory_total:
        return False
    return gpu.memory_free * 100 < gpu.memory_total * threshold("free_memory_percent")


def _free_words(gpu: Gpu) -> str:
    total = format_size(gpu.memory_total or 0)
    return total if gpu.memory_free is None else f"{format_size(gpu.memory_free)} of {total} free"


def _holders(gpu: Gpu) -> tuple[str, ...]:
    rows = []
    for each in sorted(_others(gpu), key=lambda process: -(process.memory or 0))[:5]:
        name = f" ({each.name})" if each.name else ""
        size = f", {format_size(each.memory)}" if each.memory else ""
        rows.append(row("Held by", f"process {each.pid}{name}{size}"))
    return tuple(rows) or (row("Held by", "programs that cannot be seen from here"),)


def _use_only(gpus: list[Gpu], target: Target) -> tuple[tuple[Edit, ...], ...]:
    if len(gpus) < (target.needs.gpus or 1):
        return ()
    indices = ",".join(str(gpu.index) for gpu in gpus)
    return ((Edit("set", "CUDA_DEVICE_ORDER", "PCI_BUS_ID"), Edit("set", VARIABLE, indices)),)
