"""package-conflict: installed packages that break each other, or that import a name that is gone."""

from collections.abc import Iterator

from raydoctor.facts.base import Absent, Facts
from raydoctor.facts.hosts.packages import environments, main_imports
from raydoctor.logs.evidence import Evidence
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.versions.breaks import breaks
from raydoctor.versions.model import Answer


@check("package-conflict")
def known_breaks(facts: Facts) -> Iterator[Observation]:
    if not environments(facts):
        raise Absent("list of installed packages")
    for host, environment in environments(facts).items():
        # `collect` is run for a failure, which a conflict that has shown no symptom must not outrank.
        is_check = facts.bundle.get(f"hosts/{host}/imports.json")
        for entry in breaks():
            if (entry.is_fatal or (is_check and not entry.needs_symptom)) and all(entry.fits(environment)):
                severity: Severity = "info" if not is_check else "error" if entry.is_fatal else "warning"
                pins = [
                    f"{name}=={environment.packages[name]}" for name in entry.versions if name != "python"
                ]
                evidence = [Evidence(f"hosts/{host}/packages.txt", None, pin) for pin in pins]
                title = f"{entry.installed(environment)} do not work together"
                yield _observation(facts, host, severity, title, entry.answer(), evidence)


@check("package-conflict")
def missing_names(facts: Facts) -> Iterator[Observation]:
    if not (rows := main_imports(facts)):
        raise Absent("list of what packages import")
    # Imported late, like the data: only `check` lists imports.
    from raydoctor.versions.history import package_of
    from raydoctor.versions.names import explain_import

    for host, environment in environments(facts).items():
        reported = [
            set(entry.versions) for entry in breaks() if entry.is_fatal and all(entry.fits(environment))
        ]
        for row in rows.get(host, []):
            pair = {row.package, package_of(row.name) or ""}
            if not any(pair <= each for each in reported) and (
                answer := explain_import(row.name, row.package, environment)
            ):
                reported.append(pair)
                evidence = [row.cite(f"{row.file}:{row.line} uses {row.name}")]
                title = f"`import {row.entry}` fails: `{row.name}` is missing"
                yield _observation(facts, host, "error", title, answer, evidence)


def _observation(
    facts: Facts, host: str, severity: Severity, title: str, answer: Answer, evidence: list[Evidence]
) -> Observation:
    return Observation(
        severity=severity,
        title=title,
        summary=answer.cause,
        remedy=answer.remedy,
        evidence=evidence,
        key=title,
        subjects=subjects(("host", host)),
        times=[facts.clock.now],
        ongoing=True,
        knows_fix=True,
    )
