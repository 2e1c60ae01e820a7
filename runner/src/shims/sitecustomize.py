"""Makes unittest write JUnit XML during a proof, however it was started, and makes unittest and
pytest run only the tests that a selective trial asks for.

Python imports this at start-up, so it loads nothing until the program imports one of them itself.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


ONLY_FILES = set(os.environ.get("TOMTE_ONLY_FILES", "").splitlines())
ONLY_TESTS = set(os.environ.get("TOMTE_ONLY_TESTS", "").splitlines())
PLUGINS = os.environ.get("PYTEST_PLUGINS", "")
RESULTS = os.environ.get("TOMTE_FOLDER", "/tomte") + "/results"


def in_wanted_file(path: object) -> bool:
    return not ONLY_FILES or not path or os.path.realpath(str(path)) in ONLY_FILES


def is_wanted(path: object, name: str) -> bool:
    bare = name.split("[")[0].split(".")[-1]
    return in_wanted_file(path) and (not ONLY_TESTS or bare in ONLY_TESTS or name in ONLY_TESTS)


def pytest_configure() -> None:
    # A pytest that the tests start may not find this module.
    os.environ["PYTEST_PLUGINS"] = PLUGINS


def pytest_ignore_collect(collection_path: Any) -> bool | None:
    is_module = collection_path.suffix == ".py" and collection_path.name != "__init__.py"
    return (is_module and not in_wanted_file(collection_path)) or None


def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if is_wanted(item.path, item.name)]


def prune(test: Any) -> bool:
    """Drops unwanted tests from a unittest suite, and says whether to keep `test` itself."""
    if hasattr(test, "_tests"):
        test._tests = [inner for inner in test._tests if prune(inner)]
        return True
    module = type(test).__module__
    # These stand for doctests, and for modules that did not load.
    if module.startswith(("unittest.", "doctest")) or not hasattr(test, "id"):
        return True
    return is_wanted(getattr(sys.modules.get(module), "__file__", None), test.id())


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
    with open(RESULTS, "wb") as results:
        results.write(b"\0" + ElementTree.tostring(suite))


def report_from(runner: Any) -> None:
    run, start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start_and_note(self: Any, test: Any) -> None:
        vars(self).setdefault("started_ids", []).append(test.id())
        self.failfast = False
        start(self, test)

    def run_and_report(self: Any, test: Any) -> Any:
        if ONLY_FILES or ONLY_TESTS:
            prune(test)
        result = run(self, test)
        write_report(result, vars(result).get("started_ids", []))
        return result

    runner.TextTestResult.startTest = start_and_note
    runner.TextTestRunner.run = run_and_report


class Watcher:
    """Finds no module; it only sees unittest load its last part, and pytest its first."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "unittest.main":
            from unittest import runner

            report_from(runner)
        elif name == "_pytest.config" and (ONLY_FILES or ONLY_TESTS):
            os.environ["PYTEST_PLUGINS"] = f"{PLUGINS},{__name__}".lstrip(",")
        return None


sys.meta_path.insert(0, Watcher())
