import pytest
from click.testing import CliRunner

from glmstats.cli.commands import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(main, arguments, stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke
