"""Recognise one finding in two reports of a cluster."""

from raydoctor.diagnosis.model import Finding

Identity = tuple[str, ...]


def identities(finding: Finding) -> list[Identity]:
    """Return the finding's keys. Two findings that share a key are the same finding.

    A key can change once the cluster's tables tell more about a line, so the line counts as well.
    """
    found: list[Identity] = [(finding.rule, finding.key)]
    for cited in finding.evidence[:1]:
        if cited.line and not cited.file.endswith(".json"):
            found.append((finding.rule, cited.file.rpartition("/")[2], str(cited.line), cited.text))
    return found
