"""Public vocabulary files give the ids that their own libraries give, however they are saved."""

import io
import shutil

import numpy as np
import pytest
import sentencepiece
import tiktoken.load
import tokenizers

import warmstore

BERT_LISTS = [
    "vocab/bert_cased.txt",
    "vocab/bert_chinese.txt",
    "vocab/bert_chinese_ancient.txt",
    "vocab/bert_multilingual_cased_repackaged.txt",
    "vocab/bert_uncased.txt",
    "vocab/bert_uncased_repackaged.txt",
    "tf/tiny_bert_tf1/vocab.txt",
]
TAXI_LISTS = [
    "tf/taxi_export_large_vocab/assets/vocab_compute_and_apply_vocabulary_1_vocabulary",
    "tf/taxi_export_large_vocab/assets/vocab_compute_and_apply_vocabulary_vocabulary",
    "tf/taxi_export_small_vocab/assets/vocab_compute_and_apply_vocabulary_1_vocabulary",
    "tf/taxi_export_small_vocab/assets/vocab_compute_and_apply_vocabulary_vocabulary",
]
VOCAB_JSONS = ["json/gpt2_vocab.json", "json/roberta_vocab.json"]
TOKENIZER_JSONS = [
    "json/clip_tokenizer.json",
    "json/phi3_mini_tokenizer.json",
    "json/roberta_tokenizer.json",
    "json/t5_small_tokenizer.json",
    "safetensors/model2vec_tokenizer.json",
]
TIKTOKENS = [f"tiktoken/{name}.tiktoken" for name in ("cl100k_base", "gpt2", "multilingual")]
SENTENCEPIECE_MODELS = ["spm/fast_sentencepiece.model", "spm/test_model.model"]
TEXT_FILES = BERT_LISTS + TAXI_LISTS + VOCAB_JSONS + TOKENIZER_JSONS + TIKTOKENS

HARMLESS_CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order-mark": lambda text: "\ufeff" + text,
    "blank-last-lines": lambda text: text + "\n\n\r\n",
    "no-final-newline": lambda text: text.rstrip("\n"),
}


def ids_of(path, format=None):
    return {token: id_ for id_, token in enumerate(warmstore.read_vocabulary(path, format=format))}


def encoded(ids):
    return {token.encode(): id_ for token, id_ in ids.items()}


def pieces_of(model):
    return [model.id_to_piece(id_).encode() for id_ in range(model.vocab_size())]


def text_of(path):
    return path.read_bytes().decode("utf-8-sig")


def saved_like(original, folder, contents):
    path = folder / original.name
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("format", [None, "wordpiece"])
@pytest.mark.parametrize("name", BERT_LISTS)
def test_vocab_txt_has_the_ids_of_tokenizers(shared_data, name, format):
    path = shared_data / name
    tokens = [token.decode() for token in warmstore.read_vocabulary(path, format=format)]
    assert tokens == text_of(path).rstrip("\n").split("\n")
    # The library keeps a byte-order mark and trims white space, and we do neither.
    theirs = tokenizers.models.WordPiece.read_file(str(path))
    theirs = {token.removeprefix("\ufeff"): id_ for token, id_ in theirs.items()}
    assert {token.rstrip(): id_ for id_, token in enumerate(tokens)} == theirs


@pytest.mark.parametrize("name", TAXI_LISTS)
def test_tensorflow_asset_keeps_its_spaces(shared_data, name):
    path = shared_data / name
    assert warmstore.read_vocabulary(path) == path.read_bytes().splitlines()


def test_blank_line_inside_is_refused_with_its_number(shared_data):
    with pytest.raises(warmstore.Error, match="line 30881 is blank"):
        warmstore.read_vocabulary(shared_data / "vocab/bert_german_repackaged.txt")


@pytest.mark.parametrize("name", VOCAB_JSONS)
def test_vocab_json_has_the_ids_of_tokenizers(shared_data, name):
    path = shared_data / name
    assert ids_of(path) == encoded(tokenizers.models.WordLevel.read_file(str(path)))


@pytest.mark.parametrize("name", TOKENIZER_JSONS)
def test_tokenizer_json_has_the_ids_of_tokenizers(shared_data, tmp_path, name):
    path = shared_data / name
    expected = encoded(tokenizers.Tokenizer.from_file(str(path)).get_vocab())
    assert ids_of(path) == expected
    shutil.copyfile(path, tmp_path / "tokenizer.json")
    assert ids_of(tmp_path) == expected


@pytest.mark.parametrize("name", TIKTOKENS)
def test_tiktoken_has_the_ranks_of_tiktoken(shared_data, monkeypatch, name):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    path = shared_data / name
    assert ids_of(path) == tiktoken.load.load_tiktoken_bpe(str(path))


@pytest.mark.parametrize("name", SENTENCEPIECE_MODELS)
def test_model_has_the_ids_of_sentencepiece(shared_data, name):
    path = shared_data / name
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    assert warmstore.read_vocabulary(path) == pieces_of(model)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_vocab_file_of_a_trained_model_has_its_ids(tmp_path, model_type):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["all work and no play", "makes jack a dull boy", "café crème"]),
        model_prefix=str(tmp_path / "m"),
        model_type=model_type,
        vocab_size=300,
        hard_vocab_limit=False,
        byte_fallback=True,
        minloglevel=2,
    )
    expected = pieces_of(sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "m.model")))
    assert warmstore.read_vocabulary(tmp_path / "m.model") == expected
    assert warmstore.read_vocabulary(tmp_path / "m.vocab") == expected


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">i8", "<u8"])
def test_npy_has_the_ids_of_numpy(tmp_path, dtype, version):
    ids = np.array([7, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    contents = io.BytesIO()
    np.lib.format.write_array(contents, ids, version)
    (tmp_path / "ids.npy").write_bytes(contents.getvalue())
    assert warmstore.read_vocabulary(tmp_path / "ids.npy").tolist() == ids.astype("i8").tolist()


@pytest.mark.parametrize("change", HARMLESS_CHANGES)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_ordinary_variant_reads_the_same(shared_data, tmp_path, name, change):
    path = shared_data / name
    variant = saved_like(path, tmp_path, HARMLESS_CHANGES[change](text_of(path)).encode())
    assert warmstore.read_vocabulary(variant) == warmstore.read_vocabulary(path)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", TEXT_FILES)
def test_utf16_is_refused_by_name(shared_data, tmp_path, name, encoding):
    path = shared_data / name
    with pytest.raises(warmstore.Error, match="UTF-16"):
        warmstore.read_vocabulary(saved_like(path, tmp_path, text_of(path).encode(encoding)))


@pytest.mark.parametrize("name", ["vocab/bert_cased.txt", "json/roberta_tokenizer.json"])
def test_latin1_is_refused_by_name(shared_data, tmp_path, name):
    path = shared_data / name
    variant = saved_like(path, tmp_path, text_of(path).encode("latin-1", "replace"))
    with pytest.raises(warmstore.Error, match="Latin-1"):
        warmstore.read_vocabulary(variant)


@pytest.mark.parametrize("name", VOCAB_JSONS + TOKENIZER_JSONS + SENTENCEPIECE_MODELS)
def test_half_a_file_is_refused(shared_data, tmp_path, name):
    path = shared_data / name
    contents = path.read_bytes()
    # After a letter, so that the cut is not inside a character.
    half = contents[: contents.index(b"e", len(contents) // 2) + 1]
    with pytest.raises(warmstore.Error, match="cut off"):
        warmstore.read_vocabulary(saved_like(path, tmp_path, half))
