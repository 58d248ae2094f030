"""Small tokenizers of each supported kind, trained on the spot, and awkward texts for them."""

import json
import random

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEXTS = [
    "",
    " ",
    "Hello, world! I don't think we've met; it's $12.50 or 1234567 coins. DON'T. I'\u017f",
    "Crème brûlée, cre\u0300me, ÅNGSTRÖM \u212b, İstanbul, ΟΔΥΣΣΕΥΣ, straße, ǅ, Tiếng Việt",
    "a\u0323\u0307 a\u0307\u0323 \u0301\u0327 q\u0345\u0301\u0334 \u0344 \u0f73 \u0958",
    "我想买一把剑。これはいくらですか\uff1fｶﾀｶﾅ \uf900 \U00020000",
    "안녕하세요 값 \u1100\u1161\u11a8 \uac00\u11a7 \uac01\u11a8",
    "Привет, مرحبا ١٢٣, नमस्ते, สวัสดี, ½ Ⅷ ²",
    "👩‍👩‍👧‍👦 👍🏽 🇯🇵 ❤️ 1️⃣",
    "  a\u00a0b\u2003c\u3000d\u200be\u2028f\u180eg\u0085h \t\r\n\n  \x0b\x0c  ",
    "\ufeffa\x01b\x1c\x7f\u00ad\u200d\ufffd\ue000\U000e0001\U0010ffff\ufeff",
    "[CLS] a[MASK]b [mask] <mask>  <mask> x<|end|>  y <|end|><|end|>! <|end",
    "Élan élan ÉLAN elan, sword swords_sword (sword) a+b a+b+c \\s $0",
    "un" + "believ" * 30 + "able " + "a" * 101 + " " + "a" * 100,
]
ADDED = [
    AddedToken("Élan", normalized=True),
    AddedToken("sword", single_word=True),
    AddedToken("a+b", normalized=False),
    AddedToken("a+b+c", normalized=False),
]
SPECIAL = [
    *("[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    AddedToken("<mask>", lstrip=True, special=True),
    AddedToken("<|end|>", rstrip=True, special=True),
]


def word_piece(normalizer, words, post_processor, decoder):
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    trainer = trainers.WordPieceTrainer(vocab_size=500, special_tokens=SPECIAL, show_progress=False)
    return trained(tokenizer, trainer, normalizer, words, post_processor, decoder)


def byte_pairs(normalizer, words, post_processor, every_byte=True, **options):
    alphabet = pre_tokenizers.ByteLevel.alphabet() if every_byte else []
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer = Tokenizer(models.BPE(**options))
    return trained(tokenizer, trainer, normalizer, words, post_processor, decoders.ByteLevel())


def trained(tokenizer, trainer, *parts):
    names = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
    for name, part in zip(names, parts, strict=True):
        setattr(tokenizer, name, part)
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_tokens(ADDED)
    return json.loads(tokenizer.to_str())


def every_kind():
    """The contents of a tokenizer.json, by the name of the models that have one like it."""
    n, cut, bytes_of = normalizers, pre_tokenizers, pre_tokenizers.ByteLevel
    ends = [("[SEP]", 2), ("[CLS]", 1)]
    template = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=ends)
    plain, bert = bytes_of(add_prefix_space=False), cut.BertPreTokenizer()
    only_bytes = bytes_of(add_prefix_space=False, use_regex=False)
    files = {
        "minilm": word_piece(n.BertNormalizer(), bert, template, decoders.WordPiece()),
        "cased": word_piece(
            n.BertNormalizer(lowercase=False),
            bert,
            processors.BertProcessing(*ends),
            decoders.WordPiece(cleanup=False),
        ),
        "stripped": word_piece(
            n.Sequence([n.NFD(), n.Lowercase(), n.StripAccents()]),
            cut.Sequence([cut.Split("e", "removed"), cut.Whitespace(), cut.Digits()]),
            None,
            None,
        ),
        "gpt2": byte_pairs(None, plain, processors.ByteLevel()),
        "roberta": byte_pairs(None, bytes_of(), processors.RobertaProcessing(*ends)),
        "smollm": byte_pairs(None, cut.Sequence([cut.Digits(True), plain]), None, False),
        "llama": byte_pairs(
            n.NFC(),
            cut.Sequence([cut.Split(Regex(LLAMA_WORDS), "isolated"), only_bytes]),
            processors.Sequence([processors.ByteLevel(), template]),
            ignore_merges=True,
        ),
        "unknown": byte_pairs(
            None,
            cut.Sequence(
                [cut.WhitespaceSplit(), cut.Split(Regex("[^a]+"), "removed", True), plain]
            ),
            None,
            False,
            unk_token="[UNK]",
            fuse_unk=True,
        ),
    }
    # Older files give each merge as one string, and do not name the model's type.
    gpt2 = files["gpt2"]["model"]
    gpt2["merges"] = [" ".join(pair) for pair in gpt2["merges"]]
    del gpt2["type"], files["cased"]["model"]["type"]
    limited = Tokenizer.from_str(json.dumps(files["minilm"]))
    limited.enable_truncation(8)
    limited.enable_padding(length=8)
    return files | {"minilm": json.loads(limited.to_str())}


def reference(path):
    """Hugging Face's tokenizer, set to give all of a text's ids and no others."""
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def random_text(seed):
    chance = random.Random(seed)
    parts = []
    for _ in range(chance.randrange(1, 12)):
        text = chance.choice(TEXTS[1:])
        start = chance.randrange(len(text))
        parts.append(text[start : start + chance.choice((1, 1, 2, 4, 16))])
        if chance.random() < 0.3:
            low, high = chance.choice(((1, 0x250), (0x300, 0x370), (1, 0xD800), (0xE000, 0x20000)))
            parts.append(chr(chance.randrange(low, high)))
    return "".join(parts)
