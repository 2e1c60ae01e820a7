//! JUnit XML, which most runners are made to write, and most others can.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{Case, Status};

/// What Maven and Gradle call the test that stands for a class which could not be set up.
const CLASS_SETUP: [&str; 3] = ["", "initializationError", "classMethod"];

/// `None` unless the report is whole.
pub fn read(xml: &str) -> Option<Vec<Case>> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut cases, mut suites) = (Vec::<Case>::new(), Vec::new());
    let (mut in_case, mut whole_class, mut depth) = (false, false, 0usize);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => match (tag.name().as_ref(), cases.last_mut().filter(|_| in_case)) {
                (outcome @ ("failure" | "error" | "skipped"), Some(case)) => {
                    let body = reader.read_text(tag.name()).ok()?;
                    let (message, body) = (attribute(&tag, "message"), text(body.as_ref()));
                    case.status = case.status.max(match outcome {
                        "skipped" => Status::Skipped,
                        _ if whole_class => Status::Unloaded,
                        _ if message == "collection failure" || case.id.contains("_FailedTest") => {
                            Status::Unloaded
                        }
                        _ => Status::Failed,
                    });
                    case.detail += if body.trim().is_empty() { &message } else { body.trim() };
                }
                (name, _) => {
                    depth += 1;
                    if name == "testsuite" {
                        suites.push(attribute(&tag, "name"));
                    } else if name == "testcase" {
                        let idle =
                            ["notrun", "disabled", "skipped"].contains(&attribute(&tag, "status").as_str());
                        let status = if idle { Status::Skipped } else { Status::Passed };
                        whole_class = CLASS_SETUP.contains(&attribute(&tag, "name").as_str());
                        let id = if whole_class { attribute(&tag, "classname") } else { id(&tag, &suites) };
                        cases.push(Case { id, status, detail: String::new() });
                        in_case = true;
                    }
                }
            },
            Event::End(tag) => {
                match tag.name().as_ref() {
                    "testsuite" => drop(suites.pop()),
                    "testcase" => in_case = false,
                    _ => {}
                }
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    return Some(cases);
                }
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn id(case: &BytesStart<'_>, suites: &[String]) -> String {
    let class = attribute(case, "classname");
    // Node gives every test the class `test`, and nests suites instead.
    let mut parts = if class == "test" { suites.iter().take(20).cloned().collect() } else { vec![class] };
    parts.push(attribute(case, "name"));
    parts.retain(|part| !part.is_empty());
    parts.join("::")
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    tag.try_get_attribute(name).ok().flatten().map(|attribute| text(&attribute.value)).unwrap_or_default()
}

fn text(raw: &str) -> String {
    match raw.trim().strip_prefix("<![CDATA[") {
        Some(literal) => literal.trim_end_matches("]]>").to_owned(),
        None => unescape(raw).unwrap_or(raw.into()).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const REPORT: &str = r#"<?xml version="1.0"?><testsuites><testsuite name="outer">
        <testcase classname="a.B" name="ok[1&lt;2]"><system-out>&lt;failure/&gt;</system-out></testcase>
        <testcase classname="a.B" name="bad"><failure message="m"><![CDATA[1 < 2]]></failure></testcase>
        <testcase classname="test" name="later"><skipped message="why"/></testcase>
        <testcase classname="" name="tests.c"><error message="collection failure">no module</error></testcase>
        <testcase classname="a.C" name="retried"><flakyFailure message="m"><stackTrace>s</stackTrace></flakyFailure></testcase>
        <testcase classname="a.C" name="red"><failure>first</failure><rerunFailure>second</rerunFailure></testcase>
        <testcase classname="a.D" name="initializationError"><failure>no class</failure></testcase>
        </testsuite></testsuites>"#;

    #[test]
    fn every_outcome_is_read() {
        let cases: Vec<_> = read(REPORT)
            .unwrap()
            .iter()
            .map(|case| format!("{} {:?} {}", case.id, case.status, case.detail))
            .collect();
        assert_eq!(
            cases,
            [
                "a.B::ok[1<2] Passed ",
                "a.B::bad Failed 1 < 2",
                "outer::later Skipped why",
                "tests.c Unloaded no module",
                "a.C::retried Passed ",
                "a.C::red Failed first",
                "a.D Unloaded no class"
            ]
        );
    }

    #[test]
    fn deep_nesting_needs_no_stack() {
        assert_eq!(read(&("<a>".repeat(200_000) + &"</a>".repeat(200_000))), Some(vec![]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_report_that_was_cut_short_counts_for_nothing(length in 0..REPORT.len()) {
            prop_assert_eq!(read(&REPORT[..length]), None);
        }
    }
}
