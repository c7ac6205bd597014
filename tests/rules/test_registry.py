"""Rules are imported by name, and only where they have something to look at."""

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.rules.diagnose import diagnose, names_for
from checkpoint_doctor.rules.interface import Subject, checked_elsewhere
from checkpoint_doctor.rules.registry import FOLDERS, RULES
from tests.support import FIXTURES, ROOT


def test_every_rule_is_listed_under_its_own_name():
    pages = (ROOT / "checkpoint_doctor/rules").glob("*/*.md")
    assert {page.stem.replace("_", "-"): page.parent.name for page in pages} == FOLDERS
    assert [rule.name for rule in RULES.values()] == list(FOLDERS)


def test_the_rules_that_are_left_out_would_find_nothing():
    for path in sorted((FIXTURES / "broken").glob("*.pt")):
        with locate(str(path)) as place:
            checkpoint = open_checkpoint(place)
            subject = Subject(
                checkpoint=checkpoint,
                tensors=list(checkpoint.tensors),
                format=FORMATS[checkpoint.format],
            )
            assert diagnose(subject) == diagnose(subject, RULES.values())
    for name in FOLDERS.keys() - names_for(subject):
        rule = RULES[name]
        assert rule.check is checked_elsewhere or rule.needs_model or FOLDERS[name] == "policy"
