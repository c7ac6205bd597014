"""The report of `drill`."""

from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.report.text.findings import add_notes
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.run import add_program_findings


def render_drill(report: Report, width: int) -> Page:
    page, (file,) = Page(width), report.files
    add_program_findings(page, report)
    add_notes(page, file.notes)
    if file.findings:
        page.paragraph("The resumed run differs.", style="bold red")
    elif file.suppressed:
        page.paragraph("The first difference is ignored. Nothing after it was compared.")
    else:
        page.paragraph("In all that was compared, the resumed run is the same.", style="bold green")
    return page
