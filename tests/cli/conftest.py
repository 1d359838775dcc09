from pathlib import Path
from types import SimpleNamespace

import pytest

from bayes_rt.cli.arguments import main


@pytest.fixture(scope="session")
def models():
    return Path(__file__).parents[2] / "models"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run a command in this process, from an empty folder, on a spec given as text, bytes or a path."""
    monkeypatch.chdir(tmp_path)

    def command(name, spec, *options):
        if not isinstance(spec, Path):
            (tmp_path / "spec.toml").write_bytes(spec if isinstance(spec, bytes) else spec.encode())
            spec = tmp_path / "spec.toml"
        status = main([name, str(spec), *map(str, options)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return command
