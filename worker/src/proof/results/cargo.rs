//! The output of `cargo test`.

use super::{Case, Status};
use crate::proof::source::pattern;

pub fn read(output: &str) -> Option<Vec<Case>> {
    let headers =
        pattern!(r"(?m)^ +(?:Running (?:unittests )?(\S+) \(.*?([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$");
    let starts: Vec<_> = headers.captures_iter(output).collect();
    let mut cases = Vec::new();
    for (index, header) in starts.iter().enumerate() {
        let end = starts.get(index + 1).map_or(output.len(), |next| next.get_match().start());
        let target = header.get(3).map_or_else(
            || format!("{} {}", &header[2], &header[1]),
            |name| format!("{} docs", name.as_str()),
        );
        cases.extend(binary(&target, &output[header.get_match().end()..end]));
    }
    (!starts.is_empty()).then_some(cases)
}

/// A pass counts only if the harness's own total agrees: tests can print, and can end the process.
fn binary(target: &str, output: &str) -> Vec<Case> {
    let (progress, failures) = output.split_once("\nfailures:\n").unwrap_or((output, ""));
    let listed: Vec<&str> = failures
        .rsplit("\nfailures:\n")
        .next()
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.strip_prefix("    "))
        .collect();
    let case = |name: &str, status, detail: &str| {
        // A doctest's name holds its line, which moves when code above it changes.
        let name = pattern!(r" \(line \d+\)").replace(name, "");
        Case { id: format!("{target}::{name}"), status, detail: detail.trim().to_owned() }
    };
    let mut cases = Vec::new();
    for line in pattern!(r"(?m)test (\S+|\S+ - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (FAILED|ignored)?")
        .captures_iter(progress)
    {
        let name = &line[1];
        cases.push(match line.get(2).map(|word| word.as_str()) {
            Some("ignored") => case(name, Status::Skipped, ""),
            None if !listed.contains(&name) => case(name, Status::Passed, ""),
            _ => {
                let printed =
                    failures.split_once(&format!("---- {name} stdout ----")).map_or("", |(_, rest)| rest);
                case(
                    name,
                    Status::Failed,
                    printed
                        .split("\n---- ")
                        .next()
                        .unwrap_or_default()
                        .split("\nfailures:")
                        .next()
                        .unwrap_or_default(),
                )
            }
        });
    }
    let totals = pattern!(r"(?m)^test result: \w+\. (\d+) passed")
        .captures_iter(output)
        .filter_map(|total| total[1].parse::<usize>().ok());
    let totals: Vec<usize> =
        if failures.is_empty() { totals.collect() } else { totals.last().into_iter().collect() };
    let passed = cases.iter().filter(|case| case.status == Status::Passed).count();
    if pattern!(r"(?m)^running \d+ tests?$").is_match(output)
        && (totals.is_empty() || totals.iter().sum::<usize>() != passed)
    {
        cases.retain(|case| case.status != Status::Passed);
        // The runtime prints this in pieces, and other tests' results may fall between them.
        let alone = pattern!(r"test \S+ \.\.\. |ok\n|\n").replace_all(output, "");
        let overflowed = pattern!(r"thread '(\S+?)'[^']* has overflowed its stack").captures(&alone);
        cases.push(overflowed.map_or_else(
            || case("*", Status::Unloaded, output),
            |found| case(&found[1], Status::Failed, &found[0]),
        ));
    }
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(body: &str) -> Vec<String> {
        let output = format!(
            "     Running unittests src/lib.rs (target/debug/deps/my_calc-0a1b)\n\nrunning 3 tests\n{body}"
        );
        read(&output)
            .unwrap()
            .iter()
            .map(|case| format!("{} {:?}", case.id.trim_start_matches("my_calc src/lib.rs::"), case.status))
            .collect()
    }

    #[test]
    fn what_a_failing_test_printed_is_not_a_result() {
        let body = "test a ... ok\ntest b - should panic ... noise\nFAILED\ntest c ... ignored, slow\n\nfailures:\n\n\
            ---- b stdout ----\ntest d ... ok\n\nfailures:\n    b\n\ntest result: FAILED. 1 passed; 1 failed; 1 ignored";
        assert_eq!(check(body), ["a Passed", "b Failed", "c Skipped"]);
    }

    #[test]
    fn passes_that_the_harness_did_not_count_are_dropped() {
        assert_eq!(check("test a ... ok\ntest b ... "), ["* Unloaded"]);
        assert_eq!(
            check("test a ... ok\ntest b ... ok\n\ntest result: ok. 1 passed; 0 failed"),
            ["* Unloaded"]
        );
    }

    #[test]
    fn a_stack_overflow_fails_its_test() {
        assert_eq!(check("test a ... ok\n\nthread 'm::b' (7) has overflowed its stack\n"), ["m::b Failed"]);
        assert_eq!(check("test a ... \nthread 'ok\nm::b' (7) has overflowed its stack\n"), ["m::b Failed"]);
    }
}
