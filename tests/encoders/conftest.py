"""Tiny models with random weights, made by PyTorch's transformers and saved as the real ones are shipped."""

import json
import shutil

import pytest

TEXTS = [
    "Sinh viên ở Hà Nội nói rằng con mèo đã bay qua sông.",
    "",
    "The moon was sold, says a Goose!",
    "mưa",
    "Con mèo bay qua sông lúc trời mưa. " * 12,
]
SYLLABLES = "Sinh sinh viên ở Hà Nội nói rằng con Con mèo đã bay qua sông mưa mua trời The the moon was a . , !".split()  # noqa: SIM905
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
PHOBERT_MERGES = ["H à", "Hà _", "N ộ", "Nộ i</w>", "Hà_ Nội</w>", "m è", "mè o</w>", "o n</w>", "o o", "n g</w>"]


def write_word_pieces(folder, words=SYLLABLES):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, "##s", "s", "##old"]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")


def write_byte_pairs(folder):
    import tokenizers

    tokeniser = tokenizers.ByteLevelBPETokenizer()
    tokeniser.train_from_iterator(TEXTS, 300, special_tokens=ROBERTA_SPECIALS, show_progress=False)
    tokeniser.save_model(str(folder))


def write_unigrams(folder):
    import transformers

    pieces = ["▁", *(f"▁{word}" for word in SYLLABLES), *sorted(set("".join(TEXTS)) - {" "})]
    vocabulary = [(token, 0.0) for token in ROBERTA_SPECIALS] + [(piece, -1.0) for piece in pieces]
    transformers.XLMRobertaTokenizer(vocab=vocabulary).save_pretrained(folder)


def write_phobert(folder):
    letters = sorted(set("".join(TEXTS) + "_") - {" ", "G"})
    pieces = ["Hà_Nội", "mèo", "on", "oo@@", "ng", *letters, *(letter + "@@" for letter in letters)]
    (folder / "vocab.txt").write_text("".join(f"{piece} 7\n" for piece in pieces), "utf-8")
    (folder / "bpe.codes").write_text("".join(f"{merge} 7\n" for merge in PHOBERT_MERGES), "utf-8")


# The model's class, its tokeniser, and how its weights are saved.
LAYOUTS = {
    "bert4news": ("BertForMaskedLM", write_word_pieces, "zip"),
    "phobert": ("RobertaForMaskedLM", write_phobert, "legacy"),
    "roberta": ("RobertaModel", write_byte_pairs, "safetensors"),
    "xlm-roberta": ("XLMRobertaForMaskedLM", write_unigrams, "safetensors"),
}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Each layout's folder, and the PyTorch encoder that was saved in it."""
    for package in ("tokenizers", "safetensors", "huggingface_hub", "underthesea"):
        pytest.importorskip(package)
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    made = {}
    for name, (class_name, write_tokeniser, saved_as) in LAYOUTS.items():
        folder, kind = tmp_path_factory.mktemp(name), getattr(transformers, class_name)
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
        model = kind(kind.config_class(vocab_size=300, max_position_embeddings=258, layer_norm_eps=1e-3, **sizes))
        for parameter in model.parameters():  # biases and norms start at 0 and 1, which would hide a mix-up
            torch.nn.init.normal_(parameter, std=0.5)
        if saved_as == "safetensors":
            model.save_pretrained(folder)
        else:
            model.config.save_pretrained(folder)
            state = model.state_dict()
            if name == "bert4news":  # checkpoints converted from TensorFlow keep its names
                renamed = (key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta") for key in state)
                state = dict(zip(renamed, state.values(), strict=True))
            torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=saved_as == "zip")
        write_tokeniser(folder)
        made[name] = folder, model.base_model.eval()
    return made


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PESTO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def copy_of(tiny, tmp_path):
    """Copies a layout's folder, with changes to its config.json."""

    def copy(name, **changes):
        folder = shutil.copytree(tiny[name][0], tmp_path / name)
        if changes:
            config = json.loads((folder / "config.json").read_text())
            (folder / "config.json").write_text(json.dumps(config | changes))
        return folder

    return copy
