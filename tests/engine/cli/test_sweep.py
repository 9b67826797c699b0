"""A sweep checks every cell before it starts one."""

import pytest


@pytest.mark.parametrize(
    ("grid", "expected_message"),
    [
        ("n=2,0", "whole number"),
        ('data.mono=["mono.en", "mono.fr"],["mono.en", "absent.fr"]', "absent.fr"),
        ('data.mono=["mono.en", "mono.fr"],["mono.en", "latin1.fr"]', "not utf-8"),
        ('agent.command=["cat"],["no-such-program"]', "no-such-program"),
        ("compute.device=cpu,cuda", "no GPU is visible"),
        ("student.init=scratch,run:absent/A", "absent"),
        ("student.init=scratch,empty", "init = 'empty'"),
        ("slurm.partition=a,\udcff", "UTF-8"),
    ],
)
def test_an_invalid_second_cell_starts_no_run(engine, monkeypatch, grid, expected_message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (engine.directory / "latin1.fr").write_bytes("été\n".encode("latin-1"))
    (engine.directory / "empty").mkdir()
    result = engine("sweep", engine.write_tagging_config(student={}), "--grid", grid, "--detach", status=2)
    assert expected_message in result.stderr
    assert engine.run_json("list") == []
    assert not engine.read_calls()
