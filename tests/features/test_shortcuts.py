"""The quick ways through texts give what the plain ways do."""

import unicodedata

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from pesto_jax.data import assemble
from pesto_jax.features import metadata, terms, tokens
from pesto_jax.features.hashing import hashed, ngrams
from pesto_jax.features.terms import Bags

PIECES = ["bridge", "GOOD", "bad", "not", ":)", ":D", "!", "'", "😡", "👩‍🚒", "橋", "é", "@ann", "https://a.example/b"]
texts = st.lists(st.sampled_from([*PIECES, "123456", " ", " ", " ", "\n"]), min_size=1, max_size=12).map("".join)
VADER = SentimentIntensityAnalyzer()


@settings(max_examples=300)
@given(texts)
def test_sentiment_is_vaders(text):
    assert metadata.sentiment(text) == VADER.polarity_scores(text)["compound"]


@given(texts, st.integers(1, 12))
def test_tokens_are_those_of_the_whole_text(text, most):
    whole = tokens._TOKEN.findall(unicodedata.normalize("NFKC", text[: 100 * most]).lower())
    assert tokens.tokenise(text, most) == tuple(map(tokens._disguise, whole[:most]))


def test_no_pair_of_words_spans_two_posts():
    posts = {"1": ["the bridge fell", "it fell", "", "no", "it fell"], "2": [""], "3": ["one", "one", "is it so"]}
    rows = [
        {"thread_id": thread, "post_id": f"{thread}.{at}", "parent_id": f"{thread}.0" if at else "", "text": text}
        for thread, own in posts.items()
        for at, text in enumerate(own)
    ]
    threads = assemble(rows)

    def bags(texts_by_thread):
        by_text = [[ngrams(hashed(text.split()), 2) for text in ["", *own]] for own in texts_by_thread]
        return tuple(Bags.of([np.concatenate([runs for text in own for runs in text]) for own in by_text]))

    np.testing.assert_equal(tuple(terms.source_phrases(threads)), bags([["the bridge fell"], [], ["one"]]))
    np.testing.assert_equal(tuple(terms.reply_phrases(threads, 9)), bags([["it fell", "no"], [], ["is it so"]]))
