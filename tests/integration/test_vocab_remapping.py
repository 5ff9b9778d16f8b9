import numpy as np
import pytest

import warmstore as ws

OLD = ["knitting", "eminem", "MISSING"]
NEW = ["MISSING", "knitting", "eminem"]


@pytest.fixture
def remap(client):
    def call(*args, **kwargs):
        remapping, present = client.generate_vocab_remapping(*args, **kwargs)
        assert remapping.dtype == np.int64
        assert present == np.count_nonzero(remapping >= 0)
        return remapping.tolist()

    return call


@pytest.fixture
def file(tmp_path):
    def write(contents):
        (tmp_path / "tokens.txt").write_bytes(contents)
        return tmp_path / "tokens.txt"

    return write


def test_finds_each_new_tokens_old_id(remap):
    assert remap(NEW, OLD) == [2, 0, 1]
    assert remap(NEW, OLD, new_vocab_offset=1, num_new_vocab=1) == [0]
    assert remap(NEW, OLD, new_vocab_offset=3) == []
    assert remap(NEW, OLD, old_vocab_size=2) == [-1, 0, 1]
    assert remap(NEW, OLD, old_vocab_size=0) == [-1, -1, -1]
    assert remap(NEW, []) == [-1, -1, -1]


def test_case_tabs_and_spaces_belong_to_the_token(remap, file):
    old = file(b"a\nA\na b\na\tb\n a\n")
    assert remap([" a", "a\tb", "a b", "A", "a", "a "], old) == [4, 3, 2, 1, 0, -1]


@pytest.mark.parametrize(
    "contents",
    [
        b"knitting\neminem\nMISSING\n",
        b"knitting\r\neminem\r\nMISSING\r\n",
        b"knitting\neminem\nMISSING",
        b"\xef\xbb\xbfknitting\neminem\nMISSING\n",
        b"knitting\neminem\nMISSING\n\n\n",
        b"\xef\xbb\xbfknitting\r\neminem\r\nMISSING\r\n\r\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(remap, file, contents):
    assert remap(NEW, file(contents)) == [2, 0, 1]
    assert remap(str(file(contents)), NEW) == [1, 2, 0]


def test_a_blank_line_inside_is_named(remap, file):
    with pytest.raises(ws.InvalidArgumentError, match=r"tokens.txt.*line 2"):
        remap(NEW, file(b"a\n\nb\n"))


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "UTF-16"), ("latin-1", "UTF-8")])
def test_other_encodings_are_refused_by_name(remap, file, encoding, cause):
    with pytest.raises(ws.InvalidArgumentError, match=cause):
        remap(["café"], file("tea\ncafé\n".encode(encoding)))


def test_raw_lines_are_compared_as_bytes(remap, file):
    old = ws.Vocabulary(file("tea\ncafé\n".encode("latin-1")), format="raw-lines")
    assert remap([b"caf\xe9", "café"], old) == [1, -1]


def test_a_repeated_new_token_gets_the_old_id_twice(remap):
    assert remap(["b", "b"], ["a", "b"]) == [1, 1]


def test_a_repeated_old_token_needs_a_choice(remap):
    old = ["a", "b", "c", "b"]
    with pytest.raises(ws.FailedPreconditionError, match='"b" twice, at ids 1 and 3'):
        remap(["b"], old)
    assert remap(["b"], old, on_duplicate="first") == [1]
    assert remap(["b"], old, on_duplicate="last") == [3]
    assert remap(["b"], old, old_vocab_size=3) == [1]


@pytest.mark.parametrize(
    "window",
    [
        {"new_vocab_offset": 4},
        {"new_vocab_offset": -1},
        {"num_new_vocab": 3, "new_vocab_offset": 1},
        {"num_new_vocab": -1},
        {"old_vocab_size": 4},
        {"old_vocab_size": -2},
    ],
)
def test_a_window_past_the_end_is_refused(remap, window):
    with pytest.raises(ws.InvalidArgumentError, match=f"{next(iter(window))}.* has 3 tokens"):
        remap(NEW, OLD, **window)


def test_ids_match_over_all_64_bits(remap):
    old = np.array([5, 2**63 + 1, 2**40, 0], np.uint64)
    assert remap([2**40, 7, 2**63 + 1, 0], old) == [2, -1, 1, 3]
    assert remap(np.array([0, 5], np.int16), old) == [3, 0]


def test_text_and_ids_mix_only_when_the_text_is_declared_decimal(remap, file):
    with pytest.raises(ws.InvalidArgumentError, match='"decimal"'):
        remap([10], file(b"9\n10\n"))
    assert remap([10], ws.Vocabulary(file(b"9\n10\n"), format="decimal")) == [1]
    assert remap(ws.Vocabulary(["-3"], format="decimal"), [4, -3]) == [1]
    with pytest.raises(ws.InvalidArgumentError, match='"1.5"'):
        remap(ws.Vocabulary(["1.5"], format="decimal"), [1])


@pytest.mark.parametrize(
    "tokens", [[1, "a"], ["a", 1], {"a", "b"}, np.ones(2), np.eye(2, dtype=int)]
)
def test_what_is_no_vocabulary_is_refused(remap, tokens):
    with pytest.raises(ws.InvalidArgumentError):
        remap(tokens, OLD)


def test_stored_vocabularies_need_not_be_sent(client, remap, name):
    ref = client.save(name, {}, vocabularies={"words": OLD, "users": [7, 8]})
    assert remap(NEW, ws.StoredVocabulary(ref, "words")) == [2, 0, 1]
    assert remap(ws.StoredVocabulary(name, "users"), [8]) == [-1, 0]
    with pytest.raises(ws.InvalidArgumentError, match='"words", "users"'):
        remap(NEW, ws.StoredVocabulary(ref))


def test_vocabularies_longer_than_a_message(remap, rng):
    order = rng.permutation(300_000)
    old = [f"token-{i}\n\0" for i in range(len(order))]
    assert remap([old[i] for i in order], old) == order.tolist()
