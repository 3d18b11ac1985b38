"""Small Python environments on disk."""

import subprocess
import sys
from pathlib import Path


def install(folder, name, version, requires=(), files=None):
    """Put a package in a folder, as pip would."""
    files = {
        **(files or {f"{name}.py": ""}),
        f"{name}-{version}.dist-info/METADATA": "\n".join(
            [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires), ""]
        ),
    }
    files[f"{name}-{version}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def empty_venv(folder, python=sys.executable):
    """Return its interpreter and its site-packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python", next(folder.glob("lib/*/site-packages"))


def copy_of(python, folder, without=None):
    """Make a venv with links to the packages of `python`, but for one that is as if uninstalled."""
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    interpreter, packages = empty_venv(folder, python)
    for path in Path(subprocess.check_output([python, "-c", code], text=True).strip()).iterdir():
        if path.name.partition("-")[0] != without:
            (packages / path.name).symlink_to(path)
    return interpreter
