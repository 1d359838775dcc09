"""The output folder loses nothing, whatever else goes on in it."""

import json
from pathlib import Path

import pytest

from bayes_rt.cli.folder import Folder


def finished_run(path, command="fit", **files):
    folder = Folder(path, command, resumable=command != "fit")
    with folder.claimed([], overwrite=True):
        for name, text in files.items():
            folder.write(name.replace("_", "."), lambda draft, text=text: draft.write_text(text))
        folder.finish("done")


def contents(path):
    return {
        file.name: file.read_text() for file in path.iterdir() if file.is_file() and file.name != "run.json"
    }


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_job_cannot_take_a_folder_in_use(tmp_path, overwrite):
    first, second = (Folder(tmp_path / "a" / "out", "fit", resumable=False) for _ in range(2))
    with (
        first.claimed([], False),
        pytest.raises(FileExistsError, match="Another job"),
        second.claimed([], overwrite),
    ):
        pass
    assert not list(tmp_path.iterdir())
    with second.claimed([], overwrite):
        assert second.path.is_dir()


def test_overwriting_a_study_keeps_a_users_file_in_its_checkpoint(tmp_path):
    finished_run(tmp_path, "plan", plan_csv="old")
    (tmp_path / "checkpoint").mkdir()
    for name in ("0123456789abcdef-7.jsonl", "my-notes.jsonl"):
        (tmp_path / "checkpoint" / name).write_text("{}")
    finished_run(tmp_path, fit_nc="new")
    assert contents(tmp_path) == {"fit.nc": "new"}
    assert contents(tmp_path / "checkpoint") == {"my-notes.jsonl": "{}"}


def test_a_file_that_is_open_elsewhere_costs_no_new_result(tmp_path, monkeypatch):
    finished_run(tmp_path, fit_nc="old", items_csv="old", persons_csv="old")

    def locked(method):
        def call(*paths, **options):
            if tmp_path / "items.csv" in paths:
                raise PermissionError(13, "The file is open in another program")
            return method(*paths, **options)

        return call

    with monkeypatch.context() as windows:
        for name in ("unlink", "replace"):
            windows.setattr(Path, name, locked(getattr(Path, name)))
        with pytest.raises(OSError, match=r"Could not replace items\.csv"):
            finished_run(tmp_path, fit_nc="new", items_csv="new")
    assert contents(tmp_path) == {"fit.nc": "new", "items.csv": "old", "items.new.csv": "new"}
    assert not json.loads((tmp_path / "run.json").read_text())["finished"]
    finished_run(tmp_path, fit_nc="newer")
    assert contents(tmp_path) == {"fit.nc": "newer"}


def test_what_a_file_manager_leaves_does_not_block_a_resume(tmp_path):
    (tmp_path / "checkpoint").mkdir()
    for name in (".DS_Store", "Thumbs.db", "desktop.ini"):
        (tmp_path / name).write_text("")
    folder = Folder(tmp_path, "plan", resumable=True)
    with folder.claimed([], overwrite=False):
        (tmp_path / "mine.txt").write_text("")
    with pytest.raises(FileExistsError, match="not empty"), folder.claimed([], overwrite=False):
        pass
