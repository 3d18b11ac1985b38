"""`--via kubernetes`: reach a KubeRay cluster's pods with kubectl."""

from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.targets import EntryPoint, Route
from raydoctor.collect.platforms.kubernetes.kubectl import Kubectl
from raydoctor.collect.platforms.kubernetes.records import KubernetesRecords
from raydoctor.collect.platforms.kubernetes.workload import find_workload, why_not_running
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport


class KubernetesConnector(Connector):
    @property
    def excludes_this_host(self) -> bool:
        return self.selected

    def named_hosts(self, entry: EntryPoint, deadline: Deadline) -> dict[str, Transport]:
        if not self.selected:
            return {}
        kubectl = self.connections.keep(Kubectl(self.access.context, self.access.namespace))
        self._workload = find_workload(kubectl, self.access.cluster, deadline.part(0.6))
        self.connections.platforms.append(KubernetesRecords(self._workload, self.settings.user_logs))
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

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        if not self.selected:
            return None
        missed = {gap.host for gap in entry.gaps}
        pods = [pod for pod in self._workload.pods if pod["metadata"]["name"] in missed]
        has_gap = any(pod.get("status", {}).get("podIP") == route.address for pod in pods)
        return "no pod has that address" if route.alive and not has_gap else ""
