"""Folders and archives from {path: text or bytes}."""

import io
import tarfile
import zipfile


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def folder_of(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(_bytes(content))
    return root


def zip_of(files, compression=zipfile.ZIP_DEFLATED, seekable=True):
    """A zip written to a pipe has each member's sizes after its data."""
    output = io.BytesIO()
    if not seekable:
        output.seek = _refuse
    with zipfile.ZipFile(output, "w", compression) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return output.getvalue()


def tar_of(files, compression="gz"):
    """A `TarInfo` as content is added as it is."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}") as archive:
        for path, content in files.items():
            if isinstance(content, tarfile.TarInfo):
                content.name = path
                archive.addfile(content)
            else:
                info = tarfile.TarInfo(path)
                info.size = len(_bytes(content))
                archive.addfile(info, io.BytesIO(_bytes(content)))
    return output.getvalue()


def _refuse(*_):
    raise OSError("not seekable")
