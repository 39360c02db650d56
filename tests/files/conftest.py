import json

import pytest

from unrisk_fast._cli.main import main


@pytest.fixture
def unrisk(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder; gives its JSON, or else its text."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == code, err
        return (
            json.loads(out, parse_constant=pytest.fail) if "--json" in line and out else out + err
        )

    return run
