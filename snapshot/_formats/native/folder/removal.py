"""Removing a whole snapshot."""

from contextlib import suppress

from snapshot._formats.native.folder import run_files
from snapshot._storage import Folder
from snapshot.errors import StorageError


def own_files(folder: Folder) -> list[tuple[str, int]]:
    """Names and sizes, in an order of removal that never leaves what looks like lost data."""
    in_runs = [
        (f"{run_id}/{file.name}", file)
        for run_id, files in run_files.list_runs(folder).items()
        for file in filter(run_files.is_run_file, files)
    ]
    copies = [(name, file.size) for name, file in in_runs if run_files.is_commit_file(file)]
    top = [(file.name, file.size) for file in folder.entries() if run_files.is_top_file(file)]
    return (
        copies + top + [(n, file.size) for n, file in in_runs if not run_files.is_commit_file(file)]
    )


def remove_snapshot(folder: Folder) -> None:
    """Remove every file of ours, and the folder if that leaves it empty."""
    for name, _ in own_files(folder):
        folder.remove(name)
    parent, own_name = folder.split()
    with suppress(StorageError):  # a folder that someone put other files in stays
        for found in folder.entries():
            if found.is_folder:
                folder.remove(found.name)
        parent.remove(own_name)
