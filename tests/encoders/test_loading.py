import datetime
import json
import re
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pesto_jax.encoders import load_encoder, weights
from pesto_jax.encoders.torch_file import read_torch_file
from pesto_jax.errors import PestoError
from tests.data.test_any_input import damaged

COMMIT = "c0ffee" * 6 + "abcd"


def refused(folder, message):
    with pytest.raises(PestoError, match=f"encoder {re.escape(str(folder))} .*{message}"):
        load_encoder(folder).encode(["con mèo"])


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Stands in for the Hub's client, with one repository. Gives that repository's folder and the snapshot's."""
    source, snapshot = shutil.copytree(tiny["phobert"][0], tmp_path / "remote"), tmp_path / COMMIT

    def snapshot_download(name, revision, allow_patterns, **_):
        if name != "invented/tiny" or revision not in (None, COMMIT):
            raise OSError("404 Not Found")
        snapshot.mkdir(exist_ok=True)
        for file in source.iterdir():
            if file.name in allow_patterns:
                shutil.copy(file, snapshot)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return source, snapshot


def test_an_identity_survives_json_and_pins_the_commit(tiny, hub):
    identity = json.loads(json.dumps(load_encoder("invented/tiny").identity))
    digest = load_encoder(tiny["phobert"][0]).identity["digest"]
    assert identity == {"name": "invented/tiny", "revision": COMMIT, "digest": digest}
    assert load_encoder(**identity).identity == identity


def test_only_one_form_of_the_weights_is_downloaded(tiny, hub):
    source, snapshot = hub
    shutil.copy(tiny["roberta"][0] / "model.safetensors", source)
    load_encoder("invented/tiny")
    assert not (snapshot / "pytorch_model.bin").exists()


def test_unknown_names_and_folders_are_named(hub, tmp_path):
    refused("invented/absent", "404 Not Found.*name its folder")
    refused(str(tmp_path / "absent"), "not a folder. Name the folder")
    refused(hub[0] / "config.json", "not a folder. Name the folder")


@pytest.mark.parametrize("file", ["config.json", "vocab.txt", "bpe.codes", "pytorch_model.bin"])
def test_a_changed_file_makes_another_encoder(copy_of, file):
    folder = copy_of("phobert")
    encoder = load_encoder(folder)
    (folder / file).write_bytes((folder / file).read_bytes() + b"\n")
    with pytest.raises(PestoError, match="differ from those that the model was trained with"):
        load_encoder(**encoder.identity)
    with pytest.raises(PestoError, match="changed after it was opened"):
        encoder.encode(["mèo"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'; supported: bert"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"hidden_size": "wide"}, "not a number .*'wide'"),
        ({"num_hidden_layers": 3}, "has 2 layers, not 3"),
        ({"num_hidden_layers": 1}, "has 2 layers, not 1"),
        ({"num_hidden_layers": 10**9}, "has 2 layers"),
        ({"num_attention_heads": 0}, "size below 1"),
        ({"num_attention_heads": 3}, "do not divide"),
        ({"intermediate_size": 25}, "does not fit config.json"),
    ],
)
def test_other_architectures_are_refused(copy_of, changes, message):
    refused(copy_of("roberta", **changes), message)


@pytest.mark.parametrize(
    ("layout", "file"),
    [
        ("roberta", "model.safetensors"),
        ("roberta", "config.json"),
        ("roberta", "vocab.json"),
        ("xlm-roberta", "tokenizer.json"),
        ("phobert", "pytorch_model.bin"),
        ("bert4news", "pytorch_model.bin"),
    ],
)
def test_truncated_and_absent_files_are_named(copy_of, layout, file):
    folder = copy_of(layout)
    for content in ((folder / file).read_bytes()[:-40], b"", b"<html>Sign in</html>", b"[1]"):
        (folder / file).write_bytes(content)
        refused(folder, file)
    (folder / file).unlink()
    refused(folder, file)


@pytest.mark.parametrize("layout", ["phobert", "bert4news"])
@given(data=st.data())
def test_a_damaged_torch_file_gives_weights_or_one_line(tiny, tmp_path_factory, layout, data):
    folder, path = tiny[layout][0], tmp_path_factory.getbasetemp() / weights.TORCH_FILE
    whole = (folder / weights.TORCH_FILE).read_bytes()
    path.write_bytes(data.draw(damaged(whole[:6000])) + whole[6000:])  # where the pickles are
    try:
        assert weights.read_weights(path, weights.read_config(folder))[0].shape[1] == 16
    except PestoError as error:
        assert weights.TORCH_FILE in str(error) and len(str(error).splitlines()) == 1


def test_phobert_without_its_merges_is_not_read_as_bert(copy_of):
    folder = copy_of("phobert")
    (folder / "bpe.codes").unlink()
    refused(folder, "bpe.codes")


@pytest.mark.parametrize("package", ["huggingface_hub", "tokenizers"])
def test_a_missing_package_gives_the_install_command(hub, copy_of, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    name = "invented/tiny" if package == "huggingface_hub" else copy_of("roberta")
    refused(name, re.escape('pip install ".[encoders]"'))


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files_keep_views_and_types(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    table = torch.arange(24.0).reshape(4, 6)
    tensors = {"view": table[1:, ::2].T, "parameter": torch.nn.Parameter(table), "scalar": table[2, 3]}
    tensors |= {"half": table.half(), "brain": table.bfloat16(), "ids": torch.arange(5).expand(2, -1)}
    torch.save(tensors, tmp_path / "file", _use_new_zipfile_serialization=zipped)
    read = {name: array.astype(float).tolist() for name, array in read_torch_file(tmp_path / "file").items()}
    assert read == {name: tensor.tolist() for name, tensor in tensors.items()}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_torch_file_that_names_other_code_is_refused(copy_of, zipped):
    folder = copy_of("bert4news")
    saved = {"saved_on": datetime.date(2020, 1, 1)}
    pytest.importorskip("torch").save(saved, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    refused(folder, "asks for datetime.date, and only plain tensors")


def test_bfloat16_safetensors_are_widened(copy_of):
    from safetensors.torch import load_file, save_file

    folder = copy_of("roberta")
    path, config = folder / "model.safetensors", weights.read_config(folder)
    rounded = {name: tensor.bfloat16() for name, tensor in load_file(path).items()}
    save_file(rounded, folder / "rounded")
    (folder / "rounded").replace(path)
    kernel = weights.read_weights(path, config)[1]["params"]["layer_1"]["expand"]["kernel"]
    np.testing.assert_array_equal(kernel, rounded["encoder.layer.1.intermediate.dense.weight"].float().T, strict=True)
