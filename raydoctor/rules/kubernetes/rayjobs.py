"""RayJobs that KubeRay has marked as failed."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.kubernetes.container_logs import last_error
from raydoctor.facts.kubernetes.objects import kubernetes_objects, ray_resources
from raydoctor.facts.kubernetes.pods import PodRole
from raydoctor.facts.kubernetes.resources import RayJob
from raydoctor.facts.kubernetes.terminations import terminations
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.phrases import duration, shorten
from raydoctor.rules.base import Observation, subjects
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import quoted, with_reason


@kuberay_check("rayjob-failed")
def failed_jobs(facts: Facts) -> Iterator[Observation]:
    for job in ray_resources(facts):
        if not isinstance(job, RayJob) or not job.has_failed or job.status.reason == "ValidationFailed":
            continue
        status, ended = job.status, parse_time(job.status.end_time)
        said = status.message or status.reason
        # The rules for exceptions explain a job that ended with a traceback.
        if status.reason in ("AppFailed", "") and parse_text(status.message):
            continue
        observation = Observation(
            severity="error",
            title=shorten(said.partition(", last available logs")[0].partition("\n")[0].rstrip("."), 160)
            or f"{job.title} failed",
            summary=f"KubeRay says: {quoted(said)}." if said else "The input does not show why.",
            remedy=f"Read the job's output with {_log_command(job)}.{_keeping_the_cluster(job)}",
            evidence=[job.cite_status()],
            key=job.name,
            subjects=subjects(("job", job.job_id)),
            times=[ended],
            details={"reason": status.reason},
        )
        if status.reason.endswith("DeadlineExceeded"):
            _explain_deadline(job, observation)
        elif status.reason == "SubmissionFailed":
            _explain_submission(facts, job, observation)
        elif status.job_status == "FAILED":
            # A rule that recognises the message says more.
            observation.fallback = True
        yield observation


def _log_command(job: RayJob) -> str:
    """Only the default mode has a Kubernetes Job."""
    if job.spec.submission_mode == "SidecarMode":
        head = f"ray.io/cluster={job.status.ray_cluster_name or 'CLUSTER'},ray.io/node-type=head"
        return f"`kubectl logs -l {head} -c ray-job-submitter --tail=-1`"
    of_job = f"`kubectl logs job/{job.name or 'NAME'}`"
    on_head = f"`ray job logs {job.status.job_id or 'JOB_ID'}` in the head pod"
    if not (job.spec.submission_mode or job.spec.entrypoint):
        return f"{of_job} if its `submissionMode` is the default, or else with {on_head}"
    return of_job if job.spec.submission_mode in ("", "K8sJobMode") else on_head


def _keeping_the_cluster(job: RayJob) -> str:
    """KubeRay rejects `ttlSecondsAfterFinished` without `shutdownAfterJobFinishes`."""
    if job.spec.shutdown_after_job_finishes and not job.spec.ttl_seconds_after_finished:
        return (
            " Its cluster is deleted as it ends, with Ray's logs. Set `ttlSecondsAfterFinished` to keep it."
        )
    return ""


def _explain_deadline(job: RayJob, observation: Observation) -> None:
    field = "preRunningDeadlineSeconds" if job.status.reason.startswith("Pre") else "activeDeadlineSeconds"
    limit = "" if (seconds := job.status.deadline_seconds) is None else f" of {duration(seconds)}"
    observation.title = f"The RayJob passed its deadline{limit}"
    observation.summary = (
        f"KubeRay ended {job.title} because of `{field}`, which also counts the cluster's start."
    )
    observation.remedy = f"Raise `{field}`, or find out why the job took longer than you expected."
    # What happened before a job began can explain why it never did. Nothing shows why a running one was slow.
    started = None if job.has_run else parse_time(job.status.start_time)
    observation.times = [started, *observation.times] if started else []
    if not job.has_run:
        observation.summary += " The job had not started to run."
        observation.remedy = f"Find out why the cluster did not become ready in time, or raise `{field}`."


def _explain_submission(facts: Facts, job: RayJob, observation: Observation) -> None:
    observation.title = "The RayJob's submitter failed"
    observation.remedy = f"Read the submitter's log with {_log_command(job)}."
    if job.spec.submission_mode in ("", "K8sJobMode"):
        observation.remedy += (
            " Its image needs `ray[default]`, and it must reach port 8265 of the head's Service."
        )
    objects = kubernetes_objects(facts)
    for ended in optional(terminations, facts):
        is_submitter = ended.pod.role is PodRole.SUBMITTER or ended.container == "ray-job-submitter"
        if is_submitter and objects.job_of(ended.pod.name) is job and (error := last_error(facts, ended)):
            observation.title = with_reason(observation.title, error[0])
            observation.summary = f"Its last error is {quoted(error[0])}. {observation.summary}"
            observation.evidence.append(error[1])
            break
    if operator := job.spec.unquoted_operator:
        observation.summary += (
            f" The entrypoint has `{operator}` outside quotes, so what follows it runs in the "
            "submitter's container and not on the Ray cluster."
        )
        observation.remedy = "Put the whole entrypoint in a script, or in `bash -c '...'`."
