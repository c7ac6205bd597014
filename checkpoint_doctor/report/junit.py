"""JUnit XML: one test case for each checkpoint."""

from xml.etree import ElementTree

from checkpoint_doctor.core.findings import Finding, reaches
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.report.text.check import data_notes
from checkpoint_doctor.report.wording import repository_path, sentence


def _lines(findings: list[Finding]) -> list[str]:
    return [
        f"{finding.severity} {finding.rule} ({finding.side}): {sentence(finding)}"
        for finding in findings
    ]


def render(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="ckpt-doctor")
    suite = ElementTree.SubElement(root, "testsuite", name="ckpt-doctor")
    for file in report.files:
        path = printable(repository_path(file.path))
        case = ElementTree.SubElement(
            suite, "testcase", classname="ckpt-doctor", name=path, file=path
        )
        failing = [
            finding for finding in file.findings if reaches(finding.severity, report.fail_on)
        ]
        if failing:
            rules = ", ".join(dict.fromkeys(finding.rule for finding in failing))
            ElementTree.SubElement(
                case, "failure", message=rules, type=failing[0].severity.value
            ).text = "\n".join(_lines(failing))
        remarks = _lines([finding for finding in file.findings if finding not in failing])
        remarks += [
            *map(printable, file.notes),
            *([f"{file.suppressed} suppressed"] if file.suppressed else []),
        ]
        if remarks:
            ElementTree.SubElement(case, "system-out").text = "\n".join(remarks)
    for note in data_notes(report):
        ElementTree.SubElement(suite, "system-out").text = printable(note)
    for element in (root, suite):
        element.attrib |= {
            "tests": str(len(report.files)),
            "failures": str(len(suite.findall("*/failure"))),
            "errors": "0",
        }
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root).decode()}\n'
