"""Check whether a bundle has been damaged or changed since it was written."""

from dataclasses import dataclass, field

from raydoctor.bundle.model import MANIFEST, Bundle, Member


@dataclass
class Integrity:
    # Each path with what is wrong with it.
    damaged: dict[str, str] = field(default_factory=dict)
    # Files that were added later, and so were never masked.
    added: list[str] = field(default_factory=list)


def check_integrity(bundle: Bundle) -> Integrity:
    """Read every member to its end, which verifies its checksum."""
    listed = {entry.path: entry.size for entry in bundle.manifest.files}
    result = Integrity({path: "it is missing" for path in listed if bundle.get(path) is None})
    for member in bundle.members:
        if member.path in listed:
            if damage := _damage(member, listed[member.path]):
                result.damaged[member.path] = damage
        elif member.path != MANIFEST:
            result.added.append(member.path)
    return result


def _damage(member: Member, listed_size: int) -> str | None:
    if member.size != listed_size:
        return f"it has been changed: {member.size:,} bytes, where the manifest says {listed_size:,}"
    try:
        for _ in member.chunks():
            pass
    except OSError as error:
        return str(error)
    return None
