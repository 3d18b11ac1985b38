"""What kubectl and the KubeRay operator print. Objects are returned in the shape of the Kubernetes API."""

from typing import Any, NamedTuple


class ParsedObject(NamedTuple):
    """An API object, or the part of one that the text shows, and the indexes of its lines.

    Where kubectl prints an age in place of a time, `metadata.age` holds it in seconds.
    """

    fields: dict[str, Any]
    lines: range
    # Its own text, if it shares one line with other objects.
    text: str = ""
