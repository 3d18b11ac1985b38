"""`--via kubernetes`: reach a KubeRay cluster's pods with kubectl, and collect what Kubernetes records."""

from collections.abc import Sequence

from raydoctor import phrases
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.targets import EntryPoint, Route
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport
from raydoctor.collect.transports.kubernetes.kubectl import Kubectl
from raydoctor.collect.transports.kubernetes.records import KubernetesRecords
from raydoctor.collect.transports.kubernetes.workload import find_workload, why_not_running


class KubernetesConnector(Connector):
    @property
    def excludes_this_host(self) -> bool:
        return self.selected

    def named_hosts(self, entry: EntryPoint, deadline: Deadline) -> dict[str, Transport]:
        if not self.selected:
            return {}
        kubectl = self.connections.keep(Kubectl(self.access.context, self.access.namespace))
        self._workload = find_workload(kubectl, self.access.cluster, deadline.part(0.6))
        self._records, self.has_data = KubernetesRecords(self._workload, self.settings.user_logs), True
        for pending in self._workload.clusters[1:]:
            entry.notes.append(
                "The service is being upgraded. The pods of both clusters are collected, but the state "
                f"tables of only the active one. For those of the new one, use --cluster {pending}."
            )
        transports = {}
        for pod in self._workload.ray_pods:
            name = pod["metadata"]["name"]
            if reason := why_not_running(pod):
                entry.miss(name, reason)
            else:
                transports[name] = self.connections.keep(kubectl.transport(pod))
                transports[name].host_name = name
        return transports

    def read(self, deadline: Deadline) -> None:
        self._records.read(deadline, self.connections.redactor)

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        if not self.selected:
            return None
        missed = {gap.host for gap in entry.gaps}
        pods = [pod for pod in self._workload.pods if pod["metadata"]["name"] in missed]
        has_gap = any(pod.get("status", {}).get("podIP") == route.address for pod in pods)
        return "no pod has that address" if route.alive and not has_gap else ""

    def describe(self) -> list[str]:
        resources = [f"{item['kind']} {item['metadata']['name']}" for item in self._workload.resources]
        return [
            *resources,
            f"{phrases.plural(len(self._workload.pods), 'pod')}, with events and container logs",
        ]

    def store(self, writer: BundleWriter) -> None:
        self._records.store_tables(writer)

    @property
    def log_size(self) -> int:
        return self._records.log_size

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        self._records.store_logs(budget, literals, writer)
