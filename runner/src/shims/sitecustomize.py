"""Makes unittest write JUnit XML during a proof, however it was started.

Python imports this at start-up, so it loads nothing until the program imports unittest itself.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def write_report(result: Any, started: list[str]) -> None:
    import re
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite")
    cases = {name: ElementTree.SubElement(suite, "testcase", name=name) for name in started}
    outcomes = [
        ("failure", result.failures + result.errors),
        ("failure", [(test, "unexpected success") for test in result.unexpectedSuccesses]),
        ("skipped", result.skipped + result.expectedFailures),
    ]
    for tag, tests in outcomes:
        for test, text in tests:
            # A subtest counts for its test. A class or module that broke has not been started.
            name = getattr(test, "test_case", test).id()
            if name not in cases:
                cases[name] = ElementTree.SubElement(suite, "testcase", name=name)
            printable = re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "?", str(text))
            ElementTree.SubElement(cases[name], tag).text = printable
    with open("/tomte/results", "wb") as results:
        results.write(b"\0" + ElementTree.tostring(suite))


def report_from(runner: Any) -> None:
    run, start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start_and_note(self: Any, test: Any) -> None:
        vars(self).setdefault("started_ids", []).append(test.id())
        self.failfast = False
        start(self, test)

    def run_and_report(self: Any, test: Any) -> Any:
        result = run(self, test)
        write_report(result, vars(result).get("started_ids", []))
        return result

    runner.TextTestResult.startTest = start_and_note
    runner.TextTestRunner.run = run_and_report


class Watcher:
    """Finds no module; it only sees unittest load its last part."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "unittest.main":
            from unittest import runner

            report_from(runner)
        return None


sys.meta_path.insert(0, Watcher())
