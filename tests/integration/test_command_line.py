import json
import os
import pty
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.arrays import assert_same
from support.server import PROGRAM, ROOT, run_program

TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def run(tmp_path):
    """Runs a command that must succeed, on a private store, in a folder with a small model."""
    save_file({"emb": TABLE, "kernel": TABLE.T.copy()}, tmp_path / "model.safetensors")
    (tmp_path / "old.txt").write_text("a\nb\nc\n")
    (tmp_path / "new.txt").write_text("c\nx\na\n")

    def call(command):
        result = run_program(*command.split(), "--store", "store", cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout) if "--json" in command else result.stdout

    return call


def test_import_list_show_and_remove(run):
    assert run("import model.safetensors m --step 4 --vocab old.txt").startswith("imported m@4")
    assert run("import model.safetensors m --json")["ref"] == "m@5"
    assert [version["ref"] for version in run("ls --json")] == ["m@4", "m@5"]
    assert "3 tokens" in run("show m@4")
    assert {t["name"]: t["shape"] for t in run("show m --json")["tensors"]} == {
        "emb": [3, 2],
        "kernel": [2, 3],
    }
    assert run("verify --json")["damage"] == []
    assert run("rm m@5") == "deleted m@5\n"
    assert run("rm m --all --json") == {"deleted": ["m@4"]}
    assert run("ls --json") == []


def test_remap_vocab_prints_one_id_a_line(run):
    command = "remap-vocab --new new.txt --old old.txt"
    assert run(command) == "2\n-1\n0\n"
    assert run(f"{command} --offset 1 --count 1") == "-1\n"
    assert run(f"{command} --old-size 2 --json") == {"remapping": [-1, -1, 0], "num_present": 1}


def test_remap_matrix_on_either_axis(run, tmp_path):
    run("import model.safetensors m --vocab old.txt")
    run("remap-matrix m emb --new new.txt --init constant:9 --out rows.safetensors")
    run("remap-matrix m kernel --axis 1 --new new.txt --init constant:9 --out columns.safetensors")
    expected = np.array([[4, 5], [9, 9], [0, 1]], np.float32)
    assert_same(load_file(tmp_path / "rows.safetensors")["emb"], expected)
    assert_same(load_file(tmp_path / "columns.safetensors")["kernel"], expected.T)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("show absent", 1, 'no bundle named "absent"'),
        ("import absent.safetensors m", 1, "absent.safetensors"),
        ("show", 2, "REF"),
        ("frobnicate", 2, "subcommand"),
    ],
)
def test_failures_go_to_stderr_with_their_exit_code(server, command, status, message):
    result = server.run(*command.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_names_cannot_drive_the_terminal(server, client, name):
    client.save(name, {"\x1b[2J\nforged": TABLE})
    shown = server.run("show", name).stdout
    assert "\x1b" not in shown
    assert "\nforged" not in shown


@pytest.mark.usefixtures("run")
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [PROGRAM, "import", "model.safetensors", "m", "--store", "store"]
    subprocess.run(command, cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    assert b"importing [" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_the_demo():
    demo = [ROOT / "examples" / "demo.sh", PROGRAM]
    assert (
        "6 kept, 2 new" in subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    )
