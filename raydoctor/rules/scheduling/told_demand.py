"""The scheduling rules' verdicts on what warnings and `ray status` tell."""

from collections.abc import Iterator

from raydoctor.facts.autoscaler.model import Snapshot
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.scheduling.resources import OBJECT_STORE, fits, group_of, quantity
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.base import Observation, check
from raydoctor.rules.scheduling.blockers import REMEDIES
from raydoctor.rules.scheduling.cases import Case, all_cases, is_bookkeeping, present_cases
from raydoctor.rules.scheduling.requests import how_to_fit
from raydoctor.rules.scheduling.told import Told, is_over, last_told, live, told
from raydoctor.rules.scheduling.waiting_work import stale_readiness


def _is_infeasible(case: Case) -> bool:
    entry, status = case.entry, case.status
    if entry.complained("no-type", "no-node"):
        has = next((complaint.has for complaint in entry.complaints if complaint.has), None)
        return not (has and fits(case.asked, has))
    if status.pending or status.failed_launches:
        return False
    if entry.complained("no-more"):
        return bool(case.request.bundles) and not case.fits_a_node
    return bool(entry.listed and not entry.is_group and not entry.in_group and case.shortfall)


@check("demand-infeasible")
def told_infeasible(facts: Facts) -> Iterator[Observation]:
    cases = [case for case in present_cases(facts) if _is_infeasible(case)]
    for case in [case for case in cases if case.request.bundles] or cases:
        if not case.request.bundles:
            device = case.entry.complaints[0].hit.groups.get("device")
            title = f"vLLM needs more {device} than Ray has" if device else "A request fits no node"
            yield case.observation("error", title, "The warning does not give the figures.", "")
            continue
        reason = case.shortfall or _reported_reason(case)
        title = f"Nothing in the cluster fits a request for {case.request}"
        summary = f"{reason} Ray does not fail such a request: it waits until a node that fits joins."
        yield case.observation("error", title, summary, how_to_fit(case.request))
    for case in all_cases(facts):
        if case.request.bundles and case.entry.complained("no-type") and is_over(facts, case.entry):
            title = f"An earlier request for {case.request} fitted no node"
            summary = "It is no longer waiting: it was placed or withdrawn, or its job has ended."
            yield case.observation("info", title, summary, f"If it comes back: {how_to_fit(case.request)}")


def _reported_reason(case: Case) -> str:
    if case.entry.complained("no-node"):
        return "Ray reported that no node in the cluster is large enough."
    if any("constraint" in c.hit.groups.get("what", "") for c in case.entry.complaints):
        return (
            "It came from `request_resources`, and the autoscaler cannot reach that size within its limits."
        )
    return (
        "The autoscaler reported that no node has all of it, and that it has no node type to add that does."
    )


@check("demand-starved")
def told_starved(facts: Facts) -> Iterator[Observation]:
    for case in present_cases(facts):
        entry, status = case.entry, case.status
        if entry.is_group or status.pending or _is_infeasible(case):
            continue
        what = str(case.request) if case.request.bundles else "their resources"
        used_up = [
            name for name in case.asked if name in status.usage and case.asked[name] > status.usage[name].free
        ]
        reserved = [name for name in used_up if status.usage[name].reserved and not entry.in_group]
        figures = " ".join(_use_of(name, status) for name in used_up)
        if reserved and (entry.complained("taken") or _all_reserved(reserved, status)):
            title = f"Tasks or actors cannot get {what}: placement groups have reserved it all"
            yield case.observation("error", title, f"{_waiters(entry)} {figures}", REMEDIES["group"])
        elif warnings := entry.complained("taken"):
            free = warnings[-1].free
            if free and case.asked and fits(case.request.total, free):
                summary = (
                    f"The same message shows {what} to be free on the node. The work was more likely "
                    "waiting for a worker to start or a runtime environment to install."
                )
                yield case.observation(
                    "info", "A warning of missing resources was spurious", summary, "None is needed."
                )
                continue
            if free:
                figures += (
                    f" The node had {listing(quantity(n, free.get(n, 0)) for n in case.request.total)} free."
                )
            summary = f"{_waiters(entry)} It would fit, but actors seem to hold the resources. {figures}"
            title = f"Tasks or actors cannot get {what}: all of it is in use"
            yield case.observation("warning", title, summary, REMEDIES["actor"] + " Otherwise add nodes.")


def _all_reserved(names: list[str], status: Snapshot) -> bool:
    """What is left outside the groups may be in use by tasks that will end."""
    return any((status.usage[name].reserved or 0) >= status.usage[name].total for name in names)


def _waiters(entry: Told) -> str:
    who = plural(entry.count, "task or actor waits", "tasks or actors wait") if entry.listed else "Work waits"
    return f"{who} for {entry.request}." if entry.request.bundles else f"{who} to be scheduled."


def _use_of(name: str, status: Snapshot) -> str:
    usage = status.usage[name]
    text = f"Of the cluster's {quantity(name, usage.total)}, {quantity(name, max(0, usage.free))} is free"
    if not usage.reserved:
        return f"{text}."
    return (
        f"{text}; placement groups reserve {quantity(name, usage.reserved)} and use "
        f"{quantity(name, usage.reserved_used)}."
    )


@check("placement-group-pending")
def told_pending_groups(facts: Facts) -> Iterator[Observation]:
    present = present_cases(facts)
    cases = [case for case in present if _is_pending_group(case)]
    for case in [case for case in cases if case.request.bundles] or cases:
        entry = case.entry
        waited = max((complaint.waited or 0 for complaint in entry.complaints), default=0)
        lasted = f"It has waited for {duration(waited)} or more." if waited else ""
        if not case.request.bundles:
            # Without its bundles, it adds nothing to a finding that names the request.
            if not any(_is_infeasible(other) for other in present):
                summary = (
                    f"Tune or Train is waiting for the placement group of a trial or its workers. {lasted}"
                )
                yield case.observation(
                    "warning", "Training does not start for want of resources", summary, ""
                )
            continue
        never = case.shortfall or (_reported_reason(case) if entry.complained("no-type") else "")
        figures = " ".join(_use_of(name, case.status) for name in case.asked if name in case.status.usage)
        taken = not never and any(usage.reserved for usage in case.status.usage.values())
        yield case.observation(
            "error" if never or waited >= 60 else "warning",
            f"A placement group {'cannot be placed' if never else 'is pending'}: it asks for {case.request}",
            f"Ray places all of its bundles or none. {never or figures} {lasted}",
            REMEDIES["group"] if taken else how_to_fit(case.request),
        )


def _is_pending_group(case: Case) -> bool:
    entry, status = case.entry, case.status
    if any(complaint.has for complaint in entry.complaints):
        return not _is_infeasible(case)
    if entry.complained("group", "gave-up") or (entry.is_group and entry.complained("no-type")):
        return True
    if not (entry.is_group and entry.listed) or (status.pending and not status.failed_launches):
        return False
    # Tune queues groups behind the trials that are running.
    working = any(status.usage[name].reserved_used for name in case.asked if name in status.usage)
    return bool(case.shortfall) or not (working and entry.count > 1)


@check("placement-group-stale-demand")
def told_stale_demand(facts: Facts) -> Iterator[Observation]:
    status = last_told(facts)
    entries = [e for e in told(facts) if is_bookkeeping(e)]
    # While a group is pending, its readiness check is part of that.
    entries = [entry for entry in entries if entry.complaints or not status.groups]
    if entries and not live(facts):
        groups = list(dict.fromkeys(group_of(entry.request.total) or "" for entry in entries))
        evidence = [evidence for entry in entries[:4] for evidence in entry.evidence]
        no_groups = status.has_demand_section and not status.groups
        yield stale_readiness(
            groups, evidence, no_groups and all(u.reserved is None for u in status.usage.values())
        )


@check("placement-group-leaked")
def unbalanced_books(facts: Facts) -> Iterator[Observation]:
    status = last_told(facts)
    if not status.usage:
        raise Missing("the input has no `ray status` output")
    usages = status.usage.items() if status.pasted else ()
    wrong = {
        name: u
        for name, u in usages
        if name != OBJECT_STORE and (u.used < -0.01 or (u.reserved == 0 and name != "memory"))
    }
    if wrong:
        figures = [
            f"{quantity(name, u.used)} in use of {quantity(name, u.total)}" for name, u in wrong.items()
        ]
        yield Observation(
            severity="warning",
            title=f"Removed placement groups have not given back all of their {listing(wrong)}",
            summary=(
                f"Ray counts {listing(figures)}, with "
                f"{listing(quantity(name, usage.reserved or 0) for name, usage in wrong.items())} reserved "
                "in placement groups. Negative use, or a reservation of nothing, is what a group leaves "
                "behind when its resources are not returned."
            ),
            remedy="",
            evidence=[usage.evidence for usage in wrong.values()],
            key="unbalanced",
            last_seen=status.time,
            ongoing=True,
        )
