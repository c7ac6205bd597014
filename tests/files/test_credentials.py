import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.files.credentials import label_for, without_credentials


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("https://token@host/a.pt#key", "https://host/a.pt"),
        ("https://me:p@ss@host:8/a.pt", "https://host:8/a.pt"),
        ("https://me:p/s?s#@host/a.pt", "https://host/a.pt"),
        ("https://host?mail=me@there&sig=1", "https://host"),
        ("https://host:8/a@b.pt", "https://host:8/a@b.pt"),
        ("hf://owner/name@main/a#1.pt", "hf://owner/name@main/a#1.pt"),
        ("zip://a.pt::https://me:pw@host/b.zip?sig=1", "zip://a.pt::https://host/b.zip"),
        ("what?.pt", "what?.pt"),
    ],
)
def test_a_label_is_the_url_without_its_secrets(url, label):
    assert label_for(url) == label


def test_a_url_that_a_server_redirected_to_loses_its_query():
    text = "403, url='https://cdn/a.pt?sig=it's-secret'. Is it there?"
    assert without_credentials(text) == "403, url='https://cdn/a.pt'. Is it there?"


@given(
    st.text("ab'\"\\/+=<é ", max_size=6),
    st.sampled_from([str, repr, json.dumps, html.escape, quote, lambda s: quote(quote(s))]),
)
def test_a_secret_is_found_however_it_is_escaped(middle, spell):
    secret = f"QQQQ{middle}ZZZZ"
    shown = without_credentials(f"bad: {spell(secret)}", [f"https://host/a?sig={quote(secret)}"])
    assert shown.strip("'\"*") in ("bad: ", "bad:")
