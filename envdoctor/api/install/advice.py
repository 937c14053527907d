"""Finds the command that installs the same thing safely, by trying variants of the user's."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from envdoctor.api.install.environment import Environment
from envdoctor.api.install.offline_advice import offline_variant
from envdoctor.api.install.outcome import Outcome
from envdoctor.api.install.variants import Variant, variants
from envdoctor.building.plan import CannotCheck
from envdoctor.installing.command import InstallCommand, parse
from envdoctor.installing.installer import Installer, Workspace
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.finding import Finding, Severity
from envdoctor.model.shell import Command, powershell, quote
from envdoctor.model.version import Version

Attempt = Callable[[Sequence[str]], tuple[Outcome, Diagnosis]]
MAX_TRIALS = 5
_GPU_CODE = "gpu.arch-unsupported"
_LOGIN = "INDEX_LOGIN"
_UNTRIED = "It names another index, so it was not tried. To try it, put it after `--`."
_OFFLINE = (
    "No installer was run, so it was not tried. Add your own index options, if any. "
    "To try it, put it after `--`."
)


def with_advice(
    workspace: Workspace,
    environment: Environment,
    outcome: Outcome,
    diagnosis: Diagnosis,
    installer: Installer | None,
    attempt: Attempt | None,
) -> Diagnosis:
    """The checks' own commands mend an environment afterwards, so they become prose."""
    faults = _faults(diagnosis)
    if not faults:
        return diagnosis
    steps: tuple[str, ...] = ()
    if installer and attempt:
        command = parse(installer.command.typed, environment.target.env)
        search = _Search(workspace, environment, attempt, outcome)
        if found := search.safe_variant(command, outcome, faults):
            steps = tuple(_steps(*found, installer.command.env, environment.target.windows))
    elif variant := offline_variant(environment, outcome, faults):
        steps = tuple(_steps(variant, _OFFLINE, environment.target.env, environment.target.windows))

    def advised(finding: Finding) -> Finding:
        if finding is faults[0] and steps:
            return replace(finding, fix=steps)
        if finding in faults and steps:
            return replace(finding, fix=("The command that is given above avoids this too.",))
        if finding.observed:
            return finding
        return replace(finding, fix=_afterwards(finding.fix, environment.apart))

    return replace(diagnosis, findings=tuple(map(advised, diagnosis.findings)))


class _Search:
    def __init__(
        self, workspace: Workspace, environment: Environment, attempt: Attempt, asked: Outcome
    ) -> None:
        self._workspace, self._environment, self._attempt = workspace, environment, attempt
        self._asked = asked  # of the user's own command, also for a variant of a variant
        self._tried: set[tuple[str, ...]] = set()

    def safe_variant(
        self, command: InstallCommand, outcome: Outcome, faults: Sequence[Finding]
    ) -> tuple[Variant, Outcome | str] | None:
        """A variant, with what it would do, or a sentence on what is not known of it."""
        for variant in variants(self._environment, outcome, faults, command):
            if variant.other_index:
                return variant, _UNTRIED
            if variant.words in self._tried or len(self._tried) == MAX_TRIALS:
                continue
            if outcome.plan.costly:  # this pip would download another framework to answer
                continue
            self._tried.add(variant.words)
            self._workspace.host.progress(f"Trying a safer command ({len(self._tried)})")
            try:
                tried, diagnosis = self._attempt(variant.words)
            except CannotCheck:
                return None
            if not (left := _faults(diagnosis)):
                if _goes_far_back(tried, self._asked):
                    continue
                if not diagnosis.unmet:
                    return variant, tried
                if diagnosis.unmet == (_GPU_CODE,):  # conda's builds are not on record
                    return variant, "A dry run found no fault, but its GPUs are not on record."
            elif not tried.install.failure and _summaries(left) != _summaries(faults):
                # It has cured one fault, and others are left.
                if found := self.safe_variant(parse(variant.words, command.env), tried, left):
                    return replace(found[0], why=variant.why), found[1]
        return None


def _goes_far_back(tried: Outcome, original: Outcome) -> bool:
    """A resolver may meet a pin with a release from years ago, or with an empty placeholder."""
    asked = {each.name for each in original.install.changes}
    others = (each for each in tried.install.changes if each.name not in asked)
    pairs = ((Version.find(each.old), Version.find(each.new)) for each in others)
    return any(old and new and new.major < old.major for old, new in pairs)


def _faults(diagnosis: Diagnosis) -> list[Finding]:
    return [each for each in diagnosis.findings if each.severity is not Severity.NOTE]


def _summaries(findings: Sequence[Finding]) -> set[str]:
    return {re.sub(r"\d[\w.+]*", "", each.summary) for each in findings}


def _steps(
    variant: Variant, tried: Outcome | str, env: Mapping[str, str], windows: bool
) -> Iterator[str]:
    if isinstance(tried, Outcome) and not tried.install.changes:
        variant = replace(variant, why="nothing new, and keeps the versions that work")
    line = powershell(*variant.words) if windows else _typed(variant.words, env)
    if f"${{{_LOGIN}}}" in line and _LOGIN not in env:
        yield f"Set {_LOGIN} to the user:password of your index, which is not shown here."
    yield f"Run this instead. It installs {variant.why}:"
    yield line
    if isinstance(tried, str):
        yield tried
    elif changes := [each for each in tried.install.changes if each.old and each.new]:
        listed = ", ".join(f"{each.name} to {each.new}" for each in changes[:6])
        more = " and more" if changes[6:] else ""
        yield f"In a dry run it broke nothing, and changed {listed}{more}."
    else:
        yield "In a dry run it broke nothing, and changed no package that is installed."


def _typed(words: Sequence[str], env: Mapping[str, str]) -> Command:
    """A password in a URL is left for the shell to fill in, from the variable that holds it."""
    holders = {value: name for name, value in env.items() if re.fullmatch(r"\w+", name)}

    def written(word: str) -> str:
        if not (match := re.fullmatch(r"(.*?://)([^/]+)(@.*)", word)) or match[2] == "git":
            return quote(word)
        if word in holders:
            return f'"${{{holders[word]}}}"'
        user, _, password = match[2].partition(":")
        login = f'"${{{holders.get(match[2], _LOGIN)}}}"'
        if match[2] not in holders and password and password in holders:
            shown = f'"${{{holders[user]}}}"' if user in holders else user
            if user in holders or re.fullmatch(r"[\w.-]{1,16}", user):
                login = f'{shown}:"${{{holders[password]}}}"'
        return f"{quote(match[1])}{login}{quote(match[3])}"

    sets_variables = re.match(r"\w+=", words[0])
    return Command(" ".join(map(written, ("env", *words) if sets_variables else words)))


def _afterwards(fix: Sequence[str], apart: bool) -> tuple[str, ...]:
    if not any(isinstance(step, Command) for step in fix):
        return tuple(fix)
    if apart:  # the commands would be for the Python at hand, not for the new folder
        return ("Ask for versions that fit together and run on this machine.",)
    prose: list[str] = []
    for step in fix:
        if isinstance(step, Command) and prose:
            prose[-1] += f" `{step}`"
        else:
            prose.append(str(step))
    return "Do not run the install as it is. If you must, then do this afterwards.", *prose
