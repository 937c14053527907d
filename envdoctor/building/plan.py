"""What a build system answers: how configuring went, and the lines that the build would run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from envdoctor.building.lines import (
    Line,
    archive_of,
    classify,
    is_unknown_compiler,
    output_of,
    without_launchers,
)
from envdoctor.facts.build_run import BuildNeed, BuildStep, HiddenPackage, StaleFolder, TorchBuild


class CannotCheck(Exception):
    """The command cannot be tried. The message says why, and the exit status is 3."""


@dataclass
class Plan:
    """Paths may lie in the scratch place. They are mapped back afterwards."""

    system: str
    configure: BuildStep
    needs: list[BuildNeed] = field(default_factory=list)
    compiles: list[Line] = field(default_factory=list)
    links: list[Line] = field(default_factory=list)
    generated: set[str] = field(default_factory=set)  # files that the build makes; absolute
    generators: list[Line] = field(default_factory=list)  # its other commands, such as protoc's
    steps: list[Line] = field(default_factory=list)  # all commands that may change a link, in order
    inexact: bool = False  # running the steps would not do what the build does
    inputs: list[str] = field(default_factory=list)  # files that it needs, and has no rule for
    later_errors: list[str] = field(default_factory=list)  # met by going on after the first
    fetches: bool = False  # it makes or downloads files whose names are not known
    unchecked: list[str] = field(default_factory=list)
    env: dict[str, str] | None = None  # of the lines, where it is not the command's own
    source_folder: str = ""
    build_folder: str = ""
    isolated: bool = False
    cache_files: list[str] = field(default_factory=list)  # to remove, if they are stale
    # Lookups that failed without stopping the build. They count once a header or library is missed.
    suspects: list[BuildNeed] = field(default_factory=list)
    hidden: HiddenPackage | None = None
    torch: TorchBuild | None = None
    stale: StaleFolder | None = None

    def merge(self, inner: "Plan") -> None:
        """Take in the plan of a build that this one starts."""
        if not (self.compiles or self.links):
            self.env = inner.env or self.env
        if self.configure.status == 0:
            self.configure = inner.configure
        for name, value in vars(inner).items():
            own = getattr(self, name)
            if isinstance(own, list):
                own += value
            elif isinstance(own, set):
                own |= value
            elif not own and name != "env":
                setattr(self, name, value)

    def add_command(self, argv: Sequence[str], cwd: str) -> None:
        """File one simple command of the build."""
        compiles, links = classify(argv, cwd)
        self.compiles += compiles
        self.links += links
        if output := output_of(argv, cwd):
            self.generated.add(output)
        if not (compiles or links) and (words := without_launchers(argv)):
            self.generators.append(Line(words, cwd))
            if archive := archive_of(words):
                self.generated.add(os.path.normpath(os.path.join(cwd, archive)))
            if is_unknown_compiler(words, cwd):
                reason = f"{words[0]} is not a known compiler, so its sources were not tried"
                self.unchecked += [] if reason in self.unchecked else [reason]
