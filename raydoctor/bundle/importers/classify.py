"""Step 3: sort the files into bundles, Ray's log folders and pasted text."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from raydoctor.bundle import reader
from raydoctor.bundle.importers import log_folders
from raydoctor.bundle.importers.limits import Intake, safe_path
from raydoctor.bundle.importers.opening import Input
from raydoctor.bundle.importers.unpack import without_compression
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member


def classify(inputs: list[Input], intake: Intake) -> list[Bundle]:
    bundles: list[Bundle] = []
    # A shell expands `logs/*` to files and subfolders. They are put back together by their parent.
    siblings: dict[Path, list[Member]] = defaultdict(list)
    for each in inputs:
        files, location = each.files, each.location
        if files and not files[0].path:
            path = safe_path(without_compression(Path(each.name).name))
            siblings[location.parent].append(replace(files[0], path=path, origin=each.name))
            continue
        if len(inputs) > 1:
            files = [replace(file, origin=f"{each.name}/{file.cited_as}") for file in files]
        if len(inputs) > 1 and location.name in log_folders.SUBFOLDERS:
            siblings[location.parent] += [replace(f, path=f"{location.name}/{f.path}") for f in files]
        else:
            found, others = reader.separate_bundles(files, each.name, intake)
            bundles += [*found, *log_folders.arrange(others, location.parts, intake)]
    for folder, files in siblings.items():
        if sum(bool(log_folders.RAY_LOG.match(file.name)) for file in files) > 1:
            bundles += log_folders.arrange(files, folder.parts, intake)
        else:
            bundles.append(Bundle(Manifest(), list(map(log_folders.as_text, files))))
    return bundles
