"""The frame of every page, and the parts that the pages share."""

from collections.abc import Iterable
from pathlib import Path

from checkpoint_doctor import __version__
from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.report.html.markup import Content, Html, tag
from checkpoint_doctor.report.text.findings import fault_and_repair, keys_text

# Should any text ever get through as markup, it still could neither run nor fetch anything.
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def page(command: str, title: str, subtitle: str, *content: Content) -> str:
    """The page is ASCII, so that no shell's redirection can spoil it."""
    style = Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"{command}: {title}"), tag("style", style))
    body = tag(
        "body",
        tag("header", tag("h1", title), tag("p.dim", subtitle)),
        tag("main", content),
        tag("footer", f"ckpt-doctor {__version__}, {command}"),
    )
    text = f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
    return text.encode("ascii", "xmlcharrefreplace").decode()


def tone_of(findings: Iterable[Finding]) -> str:
    severities = {finding.severity for finding in findings}
    return next((s.value for s in (Severity.ERROR, Severity.WARNING) if s in severities), "good")


def verdict_card(tone: str, verdict: str, *more: Content) -> Html:
    return tag(
        f"div.card.{tone}", tag("p", tag("strong.tone", verdict)), (tag("p", m) for m in more)
    )


def section(heading: str, *content: Content) -> Content:
    """A section without content is left out."""
    body = tag("div", content)
    return "" if body == tag("div") else tag("section", tag("h2", heading), body)


def finding_card(finding: Finding, remark: str = "") -> Html:
    keys = keys_text(finding.keys)
    return tag(
        f"div.card.{finding.severity}",
        tag(
            "p",
            tag("strong.tone", f"{finding.severity} {finding.rule} "),
            tag("span.dim", fault_and_repair(finding)),
        ),
        tag("p.key", keys) if keys else "",
        tag("p", _prose(finding.message)),
        (tag("p.key", str(location)) for location in finding.locations),
        tag("p", tag("strong", "Help: "), _prose(finding.hint)) if finding.hint else "",
        tag("p.dim", remark) if remark else "",
    )


def _prose(text: str) -> Content:
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return text
    return [tag("code", part) if at % 2 else part for at, part in enumerate(parts)]


def notes_section(notes: Iterable[str]) -> Content:
    return section("Notes", (tag("p.dim", _prose(note)) for note in notes))


def bar(share: float) -> Html:
    width = 100 * max(min(share, 1.0), 0.01 if share > 0 else 0.0)
    return tag("span.bar", tag("i", style=f"width:{width:.0f}%"))
