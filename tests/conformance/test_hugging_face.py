"""Real models, converted to other tokenizers and loaded by Transformers."""

import json

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from support.models import loss_on_fixed_text
from support.server import run_program


def convert(source, out, vocabulary, *flags):
    result = run_program("convert", source, out, "--new-vocab", vocabulary, "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def load(kind, folder):
    model, findings = kind.from_pretrained(folder, output_loading_info=True)
    assert not findings["missing_keys"]
    assert not findings["mismatched_keys"]
    return model.eval().requires_grad_(False), AutoTokenizer.from_pretrained(folder)


def encode(tokenizer, text):
    return tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids


def test_gpt2_on_robertas_tokenizer(hub, tmp_path):
    source, roberta = hub("openai-community/gpt2"), hub("FacebookAI/roberta-base", weights=False)
    convert(source, tmp_path / "out", roberta)
    old, old_tokenizer = load(AutoModelForCausalLM, source)
    new, tokenizer = load(AutoModelForCausalLM, tmp_path / "out")
    assert new.lm_head.weight is new.transformer.wte.weight
    assert tokenizer.get_vocab() == AutoTokenizer.from_pretrained(roberta).get_vocab()
    assert (tokenizer.eos_token, tokenizer.pad_token) == ("</s>", "<pad>")
    assert (new.config.vocab_size, new.config.bos_token_id) == (50_265, 0)
    assert new.config.eos_token_id == new.generation_config.eos_token_id == 2

    ordinary = old_tokenizer.convert_ids_to_tokens(range(50_256))
    new_ids = tokenizer.convert_tokens_to_ids([*ordinary, "</s>"])
    assert torch.equal(new.lm_head.weight[new_ids], old.lm_head.weight)
    text = "Thanks for reading, and see you next week."
    old_logits, logits = (
        old(encode(old_tokenizer, text)).logits,
        new(encode(tokenizer, text)).logits,
    )
    # The matrix product rounds by where a row lies.
    torch.testing.assert_close(logits[..., new_ids], old_logits, rtol=1e-6, atol=1e-4)

    text = "This article was originally published on The Conversation. Read the original"
    options = {"max_new_tokens": 30, "do_sample": False}
    before = old.generate(encode(old_tokenizer, text), **options)[0]
    after = new.generate(encode(tokenizer, text), **options)[0]
    assert before[-1] == old_tokenizer.eos_token_id
    assert after.tolist() == [new_ids[i] for i in before]


@pytest.mark.parametrize("file", ["", "vocab.txt"])
def test_uncased_bert_on_the_cased_vocabulary(hub, tmp_path, file):
    source = hub("google-bert/bert-base-uncased")
    report = convert(source, tmp_path / "out", hub("google-bert/bert-base-cased", False) / file)
    assert [(t["role"], t["kept"]) for t in report["tensors"]] == [
        ("embedding and head", 18_591),
        ("bias", 18_591),
    ]
    old, old_tokenizer = load(AutoModelForMaskedLM, source)
    new, tokenizer = load(AutoModelForMaskedLM, tmp_path / "out")
    assert tokenizer.tokenize("Paris") == ["Paris"]
    old_ids, new_ids = old_tokenizer.get_vocab(), tokenizer.get_vocab()
    shared = list(old_ids.keys() & new_ids.keys())
    assert torch.equal(
        new.cls.predictions.bias[[new_ids[token] for token in shared]],
        old.cls.predictions.bias[[old_ids[token] for token in shared]],
    )
    logits = new(**tokenizer("The capital of France is [MASK].", return_tensors="pt")).logits
    assert tokenizer.decode(logits[0, -3].argmax()).lower() == "paris"


def test_subword_means_are_the_best_start_on_phi3s_tokenizer(hub, shared_data, tmp_path):
    losses = {}
    for init in ("auto", "mean", "matched_normal"):
        tokenizer_file = shared_data / "json" / "phi3_mini_tokenizer.json"
        flags = ["--init", init, "--overwrite"]
        report = convert(hub("openai-community/gpt2"), tmp_path, tokenizer_file, *flags)
        losses[report["tensors"][0]["initializer"]] = loss_on_fixed_text(tmp_path)
    assert min(losses, key=losses.get) == "subword_mean"


def test_roberta_keeps_its_positions_when_its_padding_token_moves(hub, tmp_path):
    config = transformers.RobertaConfig(
        vocab_size=50_265, hidden_size=12, intermediate_size=8, num_hidden_layers=1
    )
    old = transformers.RobertaForMaskedLM(config).eval()
    old.save_pretrained(tmp_path / "in")
    roberta, bert = hub("FacebookAI/roberta-base", False), hub("google-bert/bert-base-cased", False)
    convert(tmp_path / "in", tmp_path / "out", bert, "--old-vocab", roberta)
    new, tokenizer = load(AutoModelForMaskedLM, tmp_path / "out")
    assert (new.config.pad_token_id, new.config.max_position_embeddings) == (0, 511)
    before = old.roberta(**AutoTokenizer.from_pretrained(roberta)(" the cat", return_tensors="pt"))
    after = new.roberta(tokenizer("the cat", return_tensors="pt").input_ids)
    torch.testing.assert_close(after.last_hidden_state, before.last_hidden_state)


def test_berts_separator_stands_in_for_an_end_token(hub, tmp_path):
    transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=12, n_layer=1)).save_pretrained(
        tmp_path / "in"
    )
    gpt2, bert = hub("openai-community/gpt2"), hub("google-bert/bert-base-cased", False)
    convert(tmp_path / "in", tmp_path / "out", bert, "--old-vocab", gpt2)
    model, tokenizer = load(AutoModelForCausalLM, tmp_path / "out")
    ids = model.generation_config.bos_token_id, model.generation_config.eos_token_id
    assert tokenizer.convert_ids_to_tokens(ids) == ["[CLS]", "[SEP]"]


def test_a_pytorch_folder_is_warm_started_trained_and_sent_back(client, name, hub, tmp_path):
    config = transformers.GPT2Config(n_embd=12, n_layer=1)
    config.save_pretrained(tmp_path / "in")
    torch.save(transformers.GPT2LMHeadModel(config).state_dict(), tmp_path / "in/pytorch_model.bin")
    client.import_checkpoint(tmp_path / "in", name, vocab=hub("openai-community/gpt2"))
    roberta = hub("FacebookAI/roberta-base", weights=False)
    start = client.warm_start(name, name, roberta, pad_to_multiple=64).ref
    client.export_checkpoint(start, tmp_path / "start", max_shard_size=100_000)

    model, _ = load(AutoModelForCausalLM, tmp_path / "start")
    assert model.config.vocab_size == 50_304
    model.lm_head.weight += 1
    client.save(name, {"model": model.state_dict(), "step": 1})
    client.export_checkpoint(
        name, tmp_path / "out", select="model/", assets_from=start, dtype="bf16"
    )
    trained, tokenizer = load(AutoModelForCausalLM, tmp_path / "out")
    assert torch.equal(trained.lm_head.weight, model.lm_head.weight.bfloat16())
    assert tokenizer.eos_token_id == trained.config.eos_token_id == 2
