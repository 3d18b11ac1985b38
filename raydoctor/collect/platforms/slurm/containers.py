"""Run a command inside the container, such as pyxis's or Apptainer's, in which a job runs Ray on a node."""

from collections.abc import Iterable

# A user may join the namespaces of their own rootless container. A setuid Apptainer has no user namespace, so
# there the image is started again, which by default shares /tmp and the process table.
_ENTER = r"""
differs() { [ "$(readlink "$process/ns/$1")" != "$(readlink "/proc/self/ns/$1")" ]; }
setting() { tr '\0' '\n' <"$process/environ" | sed -En "s/^($1)=//p" | head -n 1; }
for wanted in gcs_server raylet; do for process in /proc/[0-9]*; do
  [ -O "$process" ] && { read -r name <"$process/comm"; } 2>/dev/null && [ "$name" = $wanted ] || continue
  job=$(setting SLURM_JOB_ID)
  [ "$job" ] || job=$(sed -n 's|.*/job_\([0-9]*\)/.*|\1|p' "$process/cgroup" | head -n 1)
  case " $0 " in *" ${job:-none} "*) ;; *) continue;; esac
  differs mnt || exec "$@"
  enter="nsenter --target ${process#/proc/} --mount --root --wd"
  differs user && enter="$enter --user --preserve-credentials"
  for kind in pid net; do differs $kind && enter="$enter --$kind"; done
  $enter sh -c : </dev/null 2>/dev/null && exec $enter "$@"
  image=$(setting 'APPTAINER_CONTAINER|SINGULARITY_CONTAINER')
  binds=$(setting 'APPTAINER_BIND|SINGULARITY_BIND')
  for program in apptainer singularity; do
    [ -e "$image" ] && command -v $program >/dev/null &&
    exec $program --silent exec ${binds:+--bind "$binds"} "$image" "$@"
  done
done; done; exec "$@"
"""


def in_rays_container(job_ids: Iterable[str]) -> list[str]:
    """Return a command prefix. Without a container of these jobs, the command runs on the node itself."""
    return ["sh", "-c", _ENTER, " ".join(job_ids)]
