"""The modules that only some runs need. Importing is a third of a run, so the others skip them.

A rule that no pattern names is always imported.
"""

from collections.abc import Callable

from envdoctor.model.target import Target

ONLY_FOR: tuple[tuple[Callable[[Target], object], str], ...] = (
    (lambda run: run.log, "*_log"),
    (lambda run: run.pasted, "*_pasted"),
    (lambda run: run.windows, "*_windows"),
    (lambda run: run.live, "*_live"),
    (lambda run: run.locks, "python.lock_drift*"),
    (
        lambda run: run.purpose == "install",
        "python.*_plan python.no_wheel_versions "
        "python.cpu_build_install python.no_wheel_install python.version_conflict_install",
    ),
    (lambda run: run.purpose == "build", "build.settings build.tool_version_*"),
    (lambda run: run.command, "build.failed build.run_table *_meson *_isolated"),
    (lambda run: run.live or run.scripts or run.modules, "python.framework_broken"),
    (
        lambda run: run.purpose != "train",
        "*_mismatch_build *_unsupported_build *.missing_build "
        "cuda.compiler_unsupported cuda.selector_mismatch cuda.toolkit_missing "
        "loader.library_missing_extension python.wrong_environment_paths",
    ),
)
