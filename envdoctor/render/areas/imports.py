"""The Imports lines."""

from collections.abc import Iterator

from envdoctor.facts.images import base_name
from envdoctor.facts.python import Packages
from envdoctor.facts.script_imports import ScriptImports
from envdoctor.plugin import Unknown, area, for_imports


@area("Imports", ids=("python.", "loader."), when=for_imports)
def imports_area(scripts: ScriptImports, packages: Packages | None) -> Iterator[str | Unknown]:
    def label(module: str) -> str:
        found = packages.providers(module) if packages else []
        return found[0].label if len(found) == 1 else module

    for run in scripts.runs:
        failed = dict.fromkeys(e.module.partition(".")[0] for e in run.failures if e.sure)
        passed = [label(each) for each in run.imported if each not in failed]
        if run.own_files:
            others = f" and {run.own_files - 1} of your modules" if run.own_files > 1 else ""
            yield f"read, not run: {base_name(run.script)}{others}".replace(":  and", ":")
        if passed:
            yield f"imported: {', '.join(dict.fromkeys(passed))}"
        if failed:
            yield f"failed: {', '.join(map(label, failed))}"
        if unread := [base_name(each.place.file) for each in run.bad_syntax if not each.newer]:
            yield Unknown(f"the imports of {', '.join(dict.fromkeys(unread))}")
        if run.untried:
            yield f"not tried, as that code may not run (--live): {', '.join(run.untried)}"
        if not (run.own_files or passed or failed):
            yield "no installed package was imported"
