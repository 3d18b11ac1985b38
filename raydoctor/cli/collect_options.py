"""The cluster and safety options that `collect`, `run` and `watch` all take."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from raydoctor.api.arguments import DEFAULT_MAX_SIZE
from raydoctor.api.options import CollectOptions
from raydoctor.cli import cluster_options as reach
from raydoctor.cli.bundling import Anonymize, MaxSize, NoUserLogs, RedactPatterns
from raydoctor.cli.options import Keep
from raydoctor.collect.connectors.registry import AUTO


def with_collect_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a command. Its first parameter receives them as one `CollectOptions`."""
    shared = inspect.signature(_parse).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def call(**values: Any) -> None:
        command(_parse(**{name: values.pop(name) for name in shared}), **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _parse(
    address: reach.Address = None,
    via: reach.Via = AUTO,
    header: reach.Headers = None,
    ca_cert: reach.CaCert = None,
    cluster: reach.Cluster = None,
    namespace: reach.Namespace = None,
    context: reach.Context = None,
    host: reach.Hosts = None,
    exec_template: reach.Exec = None,
    max_size: MaxSize = DEFAULT_MAX_SIZE,
    anonymize: Anonymize = False,
    redact: RedactPatterns = None,
    keep: Keep = None,
    no_user_logs: NoUserLogs = False,
) -> CollectOptions:
    return CollectOptions(
        address=address,
        via=via,
        headers=header or (),
        ca_cert=ca_cert,
        cluster=cluster,
        namespace=namespace,
        context=context,
        hosts=host or (),
        exec_template=exec_template,
        max_size=max_size,
        anonymize=anonymize,
        redact=redact or (),
        keep=keep or (),
        user_logs=not no_user_logs,
    )
