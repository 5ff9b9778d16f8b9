"""export, convert, diff and the warm-start command."""

import html.parser
import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import warmstore as ws
from support.arrays import (
    FIXED_WIDTH,
    assert_same,
    assert_same_tensors,
    flip_bit,
    random_array,
    sliced,
)
from support.server import run_program

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize("format", ["safetensors", "tf"])
def test_export_and_import_are_bit_exact(client, name, rng, tmp_path, format):
    dtypes = [*FIXED_WIDTH, object] if format == "tf" else [t for t in FIXED_WIDTH if t != "c16"]
    tensors = {f"{t}{s}": random_array(rng, s, t) for t in dtypes for s in [(), (0, 2), (5, 3)]}
    large = random_array(rng, (3, 700, 1100))
    client.save(name, tensors | {"large": sliced(large, [[1], [300], [7]])})
    client.export_checkpoint(name, tmp_path / "out", format, max_shard_size=1000)
    client.import_checkpoint(tmp_path / "out", name)
    assert_same_tensors(client.load(name), tensors | {"large": large})


@pytest.mark.parametrize("format", ["safetensors", "tf"])
def test_an_export_of_some_tensors_of_many_sizes_and_widths(client, name, rng, tmp_path, format):
    kept, saved = {}, {}
    shapes = [(0,), (3,), (700_000,), (1500, 1100), (2, 1_700_000)]
    for i in range(24):
        shape, dtype = shapes[rng.integers(len(shapes))], rng.choice(["f2", "f4", "i4"])
        saved[f"kept/w{i}"] = kept[f"w{i}"] = random_array(rng, shape, np.dtype(dtype))
        if rng.random() < 0.4:
            saved[f"left/w{i}"] = kept[f"w{i}"].copy()
    client.export_checkpoint(client.save(name, saved), tmp_path / "out", format, select="kept/")
    assert_same_tensors(client.load(client.import_checkpoint(tmp_path / "out", name)), kept)


@pytest.mark.local_disk
def test_damage_to_a_tensor_that_is_left_out_does_not_stop_an_export(
    own_server, own_client, rng, tmp_path
):
    kept = {f"w{i}": random_array(rng, (size,)) for i, size in enumerate([2_000_000, 5, 6, 7])}
    own_client.save("run", {"model": kept, "optim": random_array(rng, (50_000,))})
    (data_file,) = own_server.stored_files(["data"])
    flip_bit(data_file, data_file.stat().st_size - 100_000)
    with pytest.raises(ws.DataLossError, match="optim"):
        own_client.export_checkpoint("run", tmp_path / "all.safetensors")
    own_client.export_checkpoint("run", tmp_path / "model.safetensors", select="model/")
    assert_same_tensors(load_file(tmp_path / "model.safetensors"), kept)


@pytest.mark.parametrize("shape", [[1_200_000, 11], [2, 13_000_001], [3, 13_000_002]])
def test_a_large_tensor_of_half_bytes_is_exported_and_compared(client, name, rng, tmp_path, shape):
    contents = rng.bytes(shape[0] * shape[1] // 2)
    entry = {"dtype": "F4", "shape": shape, "data_offsets": [0, len(contents)]}
    header = json.dumps({"w": entry}).encode()
    source, out = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    source.write_bytes(len(header).to_bytes(8, "little") + header + contents)
    client.export_checkpoint(ref := client.import_checkpoint(source, name), out)
    assert out.read_bytes().endswith(contents)
    flip_bit(out, -1000)
    (difference,) = client.diff(ref, client.import_checkpoint(out, name))
    assert difference.num_changed == 1


def test_export_replaces_nothing_unless_asked(client, name, tmp_path):
    file = tmp_path / "model.safetensors"
    file.write_text("precious")
    client.save(name, {"w": TABLE})
    with pytest.raises(ws.AlreadyExistsError):
        client.export_checkpoint(name, tmp_path)
    assert (file.read_text(), len(list(tmp_path.iterdir()))) == ("precious", 1)
    client.export_checkpoint(name, tmp_path, overwrite=True)
    assert_same(load_file(file)["w"], TABLE)


def test_a_trained_version_goes_back_with_its_assets(client, name, tmp_path):
    base = client.save(name, {}, files={"config.json": '{"torch_dtype": "float32"}'})
    weights = {"wte.weight": TABLE, "lm_head.weight": TABLE, "ids": np.arange(2)}
    client.save(name, {"model": weights, "model_ema": {"m": TABLE + 1}})
    client.export_checkpoint(name, tmp_path, select="model", assets_from=base, dtype="bf16")
    expected = {"wte.weight": TABLE.astype(ml_dtypes.bfloat16), "ids": np.arange(2)}
    assert_same_tensors(load_file(tmp_path / "model.safetensors"), expected)
    assert json.loads((tmp_path / "config.json").read_text()) == {"torch_dtype": "bfloat16"}


def test_assets_of_another_size_are_refused_and_stale_ones_removed(client, name, tmp_path):
    donor = client.save(name, {"w": TABLE}, files={"config.json": '{"vocab_size": 4}'})
    client.save(name, {"w": TABLE[:2]})
    with pytest.raises(ws.FailedPreconditionError, match="vocab_size of 4"):
        client.export_checkpoint(name, tmp_path, assets_from=donor)
    (tmp_path / "tokenizer.json").touch()
    client.export_checkpoint(donor, tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "model.safetensors"]


def test_a_cast_that_overflows_writes_nothing(client, name, tmp_path):
    client.save(name, {"w": TABLE * 1e4})
    with pytest.raises(ws.InvalidArgumentError, match='"w".*float16 cannot hold 70000'):
        client.export_checkpoint(name, tmp_path / "out", dtype="f16")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("file", ["../up", "/etc/x", ".hidden", ""])
def test_an_attached_file_cannot_leave_its_folder(client, name, file):
    with pytest.raises(ws.InvalidArgumentError, match="file's name"):
        client.save(name, {}, files={file: b""})


def test_diff_says_what_differs_and_by_how_much(server, client, name):
    changed = TABLE.copy()
    changed[1, :2] += [3, -4]
    same = {"same": TABLE * np.nan, "text": np.array(["a", "b"])}
    old = client.save(name, same | {"w": TABLE, "cast": TABLE + 0, "gone": TABLE[0]})
    new = client.save(name, same | {"w": changed, "cast": TABLE.astype("f2"), "added": TABLE[0]})
    found = {difference.name: difference for difference in client.diff(old, new)}
    assert list(found) == ["w", "cast", "gone", "added"]
    assert (found["w"].num_changed, found["w"].max_difference) == (2, 4)
    assert found["w"].rms_difference == pytest.approx((25 / 12) ** 0.5)
    assert (found["cast"].num_changed, found["gone"].new, found["added"].old) == (0, None, None)
    assert "2 of 12 elements differ, by at most 4" in server.run("diff", old, new).stdout


@pytest.fixture
def convert(tmp_path):
    save_file({"emb": TABLE, "body": TABLE[:3]}, tmp_path / "in.safetensors")
    (tmp_path / "old.txt").write_text("a\nb\nc\n<!--\n")
    (tmp_path / "new.txt").write_text("c\n<s>\na\n</script><img src=x>\n&amp;\n")
    return lambda command: run_program("convert", "in.safetensors", *command.split(), cwd=tmp_path)


VOCABULARIES = "--old-vocab old.txt --new-vocab new.txt"


def test_convert_needs_no_store_and_leaves_none(convert, tmp_path):
    result = convert(f"out.safetensors {VOCABULARIES} --init constant:7 --json")
    assert json.loads(result.stdout)["tensors"][0]["kept"] == 2
    emb = np.stack([TABLE[2], [7] * 3, TABLE[0], [7] * 3, [7] * 3]).astype(np.float32)
    assert_same_tensors(load_file(tmp_path / "out.safetensors"), {"emb": emb, "body": TABLE[:3]})
    assert len(list(tmp_path.iterdir())) == 4


def test_a_failed_or_dry_convert_writes_nothing(convert, tmp_path):
    assert "min_kept" in convert(f"out {VOCABULARIES} --min-kept 0.9").stderr
    assert "dry run" in convert(f"out {VOCABULARIES} --dry-run").stdout
    assert "need --new-vocab" in convert("out --oov-buckets 1").stderr
    assert len(list(tmp_path.iterdir())) == 3


def test_tokens_stay_text_in_the_report(convert, tmp_path):
    assert convert(f"out {VOCABULARIES} --dry-run --report r.html").returncode == 0
    tags, texts = set(), set()
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.add
    parser.feed((tmp_path / "r.html").read_text())
    assert {"<s>", "</script><img src=x>", "&amp;", "<!--"} <= texts
    assert "rect" in tags
    assert not tags & {"s", "script", "img", "link"}


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig"])
def test_a_plan_file_lists_vocabularies(server, client, name, tmp_path, saved_as):
    client.save(name, {"a": TABLE, "z": TABLE + 1}, vocabularies={"a": range(4), "b": list("wxyz")})
    np.save(tmp_path / "a.npy", [3, 2, 1])
    (tmp_path / "b.txt").write_text("z\nw\n")
    plan = {"a": {"new_vocab": "a.npy", "tensors": ["a"]}, "b": {"new_vocab": "b.txt", "rows": 3}}
    file = tmp_path / "plan.json"
    file.write_text(json.dumps({"vocabularies": plan}, indent=1), saved_as, newline="\r\n")
    assert server.run("warm-start", name, name, "--plan", file).stdout.endswith(f"{name}@1\n")
    assert_same(client.load(name)["a"], TABLE[[3, 2, 1]])
    assert client.load(name)["z"][:, 0].tolist() == [10, 1, 0]

    file.write_text(json.dumps({"vocabularies": {"a": {"new_vocab": "a.npy", "tensor": []}}}))
    assert '"tensor" is unknown' in server.run("warm-start", name, name, "--plan", file).stderr


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("{}", 'no "vocabularies"'),
        ('{"vocabularies": {"a": {}, "a": {}}}', '"a" stands twice'),
        ('{"vocabularies": {"a": {"new_vocab": "new.txt", "tensors": "emb"}}}', "must be a list"),
    ],
)
def test_a_bad_plan_is_refused(convert, tmp_path, plan, message):
    (tmp_path / "plan.json").write_text(plan)
    assert message in convert("out --plan plan.json").stderr


def test_the_command_names_the_route_for_pytorch_files(server, tmp_path):
    (tmp_path / "model.pt").write_bytes(b"PK")
    assert "client.import_checkpoint" in server.run("import", tmp_path / "model.pt", "m").stderr
