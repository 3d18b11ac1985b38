"""The options of a collection, shared by `collect`, `run`, `collect_bundle` and `collect_on_failure`."""

import inspect
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from raydoctor.api.arguments import DEFAULT_MAX_SIZE, Since, as_tuple, parse_scope, parse_size
from raydoctor.errors import RaydoctorError
from raydoctor.finishing import catalogue

if TYPE_CHECKING:
    from raydoctor.collect.settings import Access, Settings
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.redact.redactor import Redactor

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass(frozen=True)
class CollectOptions:
    """The flags of `raydoctor collect` as Python values. Wrong ones raise `RaydoctorError` at once."""

    output: str | os.PathLike[str] | None = None
    _: KW_ONLY
    address: str | None = None
    via: str = "auto"
    headers: Mapping[str, str] | Sequence[str] = field(default=(), repr=False)
    ca_cert: str | os.PathLike[str] | None = None
    cluster: str | None = None
    namespace: str | None = None
    context: str | None = None
    hosts: Sequence[str] = ()
    exec_template: str | None = None
    session_dir: str | os.PathLike[str] | None = None
    nodes: Sequence[str] = ()
    jobs: Sequence[str] = ()
    since: Since = None
    max_size: str | int | None = DEFAULT_MAX_SIZE
    anonymize: bool = False
    redact: Sequence[str] = ()
    keep: Sequence[str] = ()
    user_logs: bool = True
    rules_dir: str | os.PathLike[str] | None = None
    timeout: float = 120
    sample: float = 2
    profile: float | None = None
    native: bool = False
    perf: bool = False
    wake_idle: bool = False
    analyze: bool = True

    def __post_init__(self) -> None:
        if callable(self.output):
            raise RaydoctorError("The decorator needs parentheses. Write @raydoctor.collect_on_failure().")
        if not 0 < self.sample + (self.profile or 0) <= self.timeout / 2:
            raise RaydoctorError(
                "--sample and --profile may take half of --timeout at most. Raise --timeout."
            )
        reach = (self.address, self.cluster, self.namespace, self.context, self.hosts, self.exec_template)
        if self.session_dir and any(reach):
            raise RaydoctorError(
                "--session-dir reads a folder on this host; drop the options that name a cluster."
            )
        self.scope()
        self.access()
        # These imports are slow, and `run` must start its command at once.
        if self.max_size != DEFAULT_MAX_SIZE:
            from raydoctor.collect.logs.size_cap import check_cap

            check_cap(parse_size(self.max_size))
        if self.rules_dir:
            catalogue(Path(self.rules_dir))
        if self.redact or self.keep:
            from raydoctor.text.user_regex import UserRegex

            for pattern in as_tuple(self.redact):
                UserRegex(pattern, "--redact")
            for pattern in as_tuple(self.keep):
                UserRegex(pattern, "--keep")

    def scope(self) -> "Scope":
        return parse_scope(self.nodes, self.jobs, self.since)

    def redactor(self) -> "Redactor":
        from raydoctor.redact.redactor import Redactor

        return Redactor(as_tuple(self.redact), self.anonymize, as_tuple(self.keep))

    def access(self) -> "Access":
        from raydoctor.collect.settings import parse_access

        headers = self.headers
        lines = [f"{k}: {v}" for k, v in headers.items()] if isinstance(headers, Mapping) else headers
        return parse_access(
            address=self.address,
            via=self.via,
            headers=as_tuple(lines),
            ca_cert=Path(self.ca_cert) if self.ca_cert else None,
            cluster=self.cluster,
            namespace=self.namespace,
            context=self.context,
            hosts=as_tuple(self.hosts),
            exec_template=self.exec_template,
        )

    def settings(self) -> "Settings":
        from raydoctor.collect.settings import Settings

        scope, cap = self.scope(), parse_size(self.max_size)
        rules_dir = Path(self.rules_dir) if self.rules_dir else None
        return Settings(
            access=self.access(),
            session_dir=Path(self.session_dir) if self.session_dir else None,
            nodes=scope.nodes,
            jobs=scope.jobs,
            since=time.time() - scope.last_seconds if scope.last_seconds else scope.since,
            max_size=cap,
            user_logs=self.user_logs,
            literals=catalogue(rules_dir).anchors if cap else (),
            rules_dir=rules_dir,
            timeout=self.timeout,
            sample=self.sample,
            profile=self.profile,
            native=self.native,
            perf=self.perf,
            wake_idle=self.wake_idle,
        )


def with_arguments_of(
    options: Callable[_P, CollectOptions],
) -> Callable[[Callable[[CollectOptions], _R]], Callable[_P, _R]]:
    """Make a function of `CollectOptions` take the options as arguments, for type checkers and `help` too."""

    def decorate(function: Callable[[CollectOptions], _R]) -> Callable[_P, _R]:
        @wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return function(options(*args, **kwargs))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(options).replace(return_annotation=returned)
        return call

    return decorate
