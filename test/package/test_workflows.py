from tools import ROOT, TOOLS, run


def test_actionlint():
    workflows = list(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    assert run(TOOLS / "bin/actionlint", *workflows, cwd=ROOT) == ""
