"""KomputeTokenizer against Hugging Face's library, and on files that it must refuse."""

import copy
import json
import random
import unicodedata

import pretrained
import pytest
import unicode_tables
from faults.fuzzing import mutated, scrambled
from godot import harness, tokenizer_files
from godot.tokenizer_files import TEXTS, random_text, reference
from tokenizers import normalizers, pre_tokenizers

PUBLISHED = [
    "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


@pytest.fixture(scope="module")
def kinds():
    return tokenizer_files.every_kind()


@pytest.fixture
def patience(monkeypatch):
    monkeypatch.setattr(harness, "TIME_LIMIT", 280)


def written(project, name, content):
    path = project.folder / f"{name}.json"
    path.write_text(json.dumps(content, ensure_ascii=False), "utf-8")
    return path


def answers(project, case, questions):
    """What a case of tokenizer.gd makes of each question. Texts cross as lists of code points."""
    written(project, "questions", questions)
    project.case("tokenizer", case)
    return json.loads((project.folder / "answers.json").read_text())


def codes(text):
    return [ord(character) for character in text if character != "\0"]


def check_agreement(project, paths, texts):
    chance, references, questions = random.Random(0), list(map(reference, paths)), []
    for path, theirs in zip(paths, references, strict=True):
        lists = [encoding.ids for encoding in theirs.encode_batch(TEXTS)]
        lists += [chance.choices(range(min(theirs.get_vocab_size(), 700)), k=12) for _ in range(60)]
        questions.append({"path": str(path), "texts": list(map(codes, texts)), "lists": lists})
    found = answers(project, "encoding", questions)
    for theirs, asked, ours in zip(references, questions, found, strict=True):
        assert ours["size"] == theirs.get_vocab_size()
        for text, ids in zip(texts, ours["ids"], strict=True):
            assert ids == theirs.encode(text).ids, (asked["path"], ascii(text))
        for ids, both in zip(asked["lists"], ours["texts"], strict=True):
            assert both == [codes(theirs.decode(ids, skip)) for skip in (True, False)], ids


def test_each_kind_gives_the_ids_and_texts_of_the_library(project, kinds, seeds):
    paths = [written(project, name, content) for name, content in kinds.items()]
    check_agreement(project, paths, TEXTS + list(map(random_text, seeds(100, 4000))))


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.slow
def test_published_tokenizers_give_the_same_ids(project, patience, seeds, name):
    path = pretrained.fetched(name, "tokenizer.json")
    check_agreement(project, [path], TEXTS + list(map(random_text, seeds(0, 3000))))


@pytest.mark.parametrize("kind", ["minilm", "stripped", "smollm", "llama"])
@pytest.mark.slow
def test_every_character_is_normalized_and_cut_alike(project, patience, kinds, kind):
    path = written(project, kind, kinds[kind])
    theirs = reference(path)
    normalizer = theirs.normalizer or normalizers.Sequence([])
    # Between letters, digits, punctuation and spaces, each class of character is cut differently.
    # Characters that Unicode had not assigned lately are many, so they get fewer neighbours.
    spelled = [
        f"a{it}"
        if unicodedata.category(it) in ("Cn", "Co") and it > "\U00034000"
        else f"a{it}1{it}!{it} '{it}"
        for it in unicode_tables.CHARACTERS
    ]
    texts = ["".join(spelled[start : start + 512]) for start in range(0, len(spelled), 512)]
    found = answers(project, "words", {"path": str(path), "texts": list(map(codes, texts))})
    for text, words in zip(texts, found, strict=True):
        cut = theirs.pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(text))
        assert words == [word for word, _ in cut], f"from U+{ord(text[1]):04X}"


@pytest.mark.slow
def test_every_pair_of_marks_and_every_composition(project, patience, kinds):
    marks = [it for it in unicode_tables.CHARACTERS if unicodedata.combining(it)]
    texts = ["".join(f"o{first}{second}" for second in marks) for first in marks]
    texts.append(unicodedata.normalize("NFD", "".join(unicode_tables.CHARACTERS[:0x20000])))
    path = written(project, "composing", kinds["minilm"] | COMPOSING)
    found = answers(project, "words", {"path": str(path), "texts": list(map(codes, texts))})
    cut = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    for text, words in zip(texts, found, strict=True):
        assert words == [cut(unicode_tables.compose(text))[0][0]], ascii(text[:3])


COMPOSING = {
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
}


@pytest.mark.slow
def test_the_tables_are_up_to_date():
    assert unicode_tables.PATH.read_text("utf-8") == unicode_tables.text()


@pytest.mark.slow
def test_very_long_words_and_runs(project, patience, kinds):
    """Any step that took quadratic time would overrun Godot's time limit many times over."""
    kinds = copy.deepcopy(kinds)
    kinds["minilm"]["model"]["max_input_chars_per_word"] = 10**9
    runs = ("believ", " ", "\u0301\u0323", "<mask> ", "1")
    texts = ["a" + run * (300_000 // len(run)) + "a" for run in runs]
    paths = [written(project, name, kinds[name]) for name in ("gpt2", "llama", "minilm")]
    questions = [{"path": str(it), "texts": list(map(codes, texts)), "lists": []} for it in paths]
    found = answers(project, "encoding", questions)
    for path, ours in zip(paths[:2], found, strict=False):
        assert ours["ids"] == [reference(path).encode(text).ids for text in texts]
    # The library's own WordPiece is too slow for the first.
    assert len(found[2]["ids"][0]) > 1000
    assert found[2]["ids"][1:4] == [reference(paths[2]).encode(text).ids for text in texts[1:4]]


def test_other_kinds_are_refused_by_name(project, kinds):
    gpt2, minilm = kinds["gpt2"], kinds["minilm"]

    def model(**changes):
        return gpt2 | {"model": gpt2["model"] | changes}

    def split(pattern, behavior="Isolated"):
        step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}
        return minilm | {"pre_tokenizer": step | {"invert": False}}

    files = {
        '"Unigram"': gpt2 | {"model": {"unk_id": 0, "vocab": [["a", -1.0]]}},
        '"WordLevel"': model(type="WordLevel"),
        "SentencePiece": gpt2 | {"pre_tokenizer": None},
        "byte_fallback": model(byte_fallback=True),
        "dropout": model(dropout=0.1),
        "end_of_word_suffix": model(end_of_word_suffix="</w>"),
        'normalizer "NFKC"': gpt2 | {"normalizer": {"type": "NFKC"}},
        'pre_tokenizer "Metaspace"': gpt2 | {"pre_tokenizer": {"type": "Metaspace"}},
        'post_processor "New"': gpt2 | {"post_processor": {"type": "New"}},
        'decoder "CTC"': gpt2 | {"decoder": {"type": "CTC"}},
        '"MergedWithNext"': split("a", "MergedWithNext"),
        'pattern with "+b"': split("(a+)+b"),
        'pattern with "\\h"': split(r"a|\h"),
        "not a regular expression": split("(a"),
        'lacks "zzzz"': model(merges=["zzzz z"]),
        'the id "-1': model(vocab={"a": -1}),
        'no "model"': {"model_max_length": 512},
    }
    paths = [written(project, index, content) for index, content in enumerate(files.values())]
    for text in ("", '{"model": {', "version https://git-lfs"):
        paths.append(project.folder / f"{len(paths)}.json")
        paths[-1].write_text(text)
    messages = answers(project, "refusing", [*map(str, paths), "res://absent.json"])
    wanted = [*files, "not JSON", "not JSON", "git lfs pull", "Check the path"]
    for words, message in zip(wanted, messages, strict=True):
        assert words in message
        assert ".json" in message


def test_damaged_files_work_or_are_refused(project, kinds, seeds):
    paths = []
    for seed in seeds(60, 2000):
        chance = random.Random(seed)
        content = copy.deepcopy(chance.choice(list(kinds.values())))
        # Changes would otherwise nearly all strike the vocabulary.
        part = chance.choice([key for key in content if isinstance(content[key], dict | list)])
        content[part] = mutated(content[part], chance)
        data = json.dumps(content).replace("\\u0000", "").encode()
        if chance.random() < 0.15:
            data = bytes(byte % 128 or 32 for byte in scrambled(data, chance))
        paths.append(project.folder / f"{seed}.json")
        paths[-1].write_bytes(data)
    messages = answers(project, "damage", {"paths": list(map(str, paths)), "text": " ".join(TEXTS)})
    assert 0.1 < messages.count("") / len(paths) < 0.9


def test_the_resource(project, kinds):
    path = written(project, "tokenizer", kinds["minilm"])
    project.case(
        "tokenizer",
        "resource",
        json.dumps(reference(path).encode("Hello, world!").ids).replace(" ", ""),
    )
