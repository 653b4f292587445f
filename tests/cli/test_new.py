import pytest
from typer.testing import CliRunner

import hdsbench
from hdsbench.cli import app


def invoke_new(directory):
    return CliRunner().invoke(app, ["new", str(directory)])


def test_generated_package_passes_checks_on_the_fastest_engine(tmp_path):
    assert invoke_new(tmp_path / "My_Net").exit_code == 0
    results = hdsbench.check(tmp_path / "My_Net/hdsbench_my_net/__init__.py")
    notes = [str(result) for result in results if result.outcome == "note"]
    assert notes[0].startswith("my-net on nodes, engine: stacked+captured")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("GCN", "already taken"),
        ("datasets", "already taken"),
        ("all", "already taken"),
        ("3d", "start with a letter"),
        ('a"b', "cannot be a plugin's name"),
        ("used", "already exists"),
    ],
)
def test_invalid_name_writes_no_files(name, message, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/README.md").write_text("existing")
    result = invoke_new(tmp_path / name)
    assert result.exit_code == 2
    assert message in result.output
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["existing"]
