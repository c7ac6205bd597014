"""`--format html`: one page that stands alone, on which text from a file stays text."""

from html.parser import HTMLParser

import pytest
import torch

from tests.support.files import save, transposed
from tests.support.models import Tagger
from tests.support.runs import Run, jump

HOSTILE = "</title></svg><script>alert(1)</script>\"'><img src=x onerror=y>`<b>`&lt;é\ud800"


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.open, self.tags, self.words = [], [], []
        self.feed(text)
        assert text.isascii() and text.startswith("<!doctype html>") and not self.open

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.open += [tag] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.words += [data] * ("style" not in self.open)

    @property
    def text(self):
        return " ".join(self.words)

    def having(self, style):
        return [tag for tag, own in self.tags if style in own.get("class", "").split()]


@pytest.mark.parametrize("command", ["inspect", "check", "diff", "timeline"])
def test_text_from_a_file_stays_text(cli, command):
    paths = [
        save({HOSTILE: torch.full((2, 2), value), f"{HOSTILE}!": HOSTILE}, f"<b>{number}.pt")
        for number, value in enumerate([1.0, torch.nan])
    ]
    done = cli(command, *paths[command == "inspect" :], "--format", "html")
    page = Parsed(done.out)
    assert done.status == 1 and "<script>alert(1)" in page.text and "&lt;é" in page.text
    assert {"script", "img", "b", "link", "a"}.isdisjoint(tag for tag, _ in page.tags)
    assert {"src", "href", "onerror"}.isdisjoint(name for _, own in page.tags for name in own)
    assert "://" not in done.out and "url(" not in done.out


def test_inspect_has_the_tree_the_histograms_and_the_model(cli, spec):
    save(Tagger().state_dict() | {"out.weight": torch.randn(5, 6)})
    page = Parsed(cli("inspect", "in.pt", "--model", spec(Tagger()), "--format", "html").out)
    assert "out.weight float32 [5, 6] float32 [11, 6]" in page.text
    assert "blocks.{0..1}.up.weight" in page.text and "shape-mismatch" in page.text
    assert len(page.having("histogram")) == len(Tagger().state_dict())
    fast = Parsed(cli("inspect", save(transposed()), "--fast", "--format", "html").out)
    assert "strides [1, 4]" in fast.text and not fast.having("histogram")


def test_diff_says_which_layers_moved(cli):
    state = Tagger().state_dict()
    save(state, "a.pt")
    state["blocks.1.up.bias"] += 0.5
    text = Parsed(cli("diff", "a.pt", save(state), "--format", "html").out).text
    assert "blocks.1 1 of 8 differ 100%  0.5" in text and "blocks.0 unchanged" in text


def test_timeline_has_charts_and_a_map(cli):
    page = Parsed(cli("timeline", Run().train({25: jump}, steps=40), "--format", "html").out)
    assert "Last good checkpoint: run/step20.pt" in page.text
    assert (len(page.having("curve")), len(page.having("cells"))) == (4, 10)
