//! `tomte watchdog replay`, in a folder with no configuration.

use std::process::Output;

use serde_json::{Value, json};

use crate::support::stdout;
use crate::support::tomte::binary;

fn replay(file: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("runs.jsonl"), file).unwrap();
    binary().current_dir(&dir).args(["watchdog", "replay", "runs.jsonl"]).args(flags).output().unwrap()
}

fn stuck(id: &str, outcome: Option<&str>) -> Value {
    json!({"id": id, "outcome": outcome, "steps": vec![json!({"action": "ls", "observation": "空"}); 20]})
}

/// Reads one new file after another, all about `subject`.
fn learning(subject: &str, outcome: &str) -> Value {
    let step = |n| {
        let found = format!("{subject}_{n} = {subject}_left + {subject}_right + {subject}_size");
        json!({"action": format!("read {subject}/{n}.py"), "observation": found})
    };
    json!({"id": subject, "goal": "算错了", "outcome": outcome, "steps": (0..120).map(step).collect::<Vec<_>>()})
}

fn file(runs: &[Value]) -> String {
    runs.iter().map(|run| format!("{run}\n")).collect()
}

#[test]
fn it_tells_what_stopping_would_have_saved_and_cost() {
    let runs = [
        stuck("lost", Some("unresolved")),
        stuck("lucky", Some("resolved")),
        learning("invoice", "resolved"),
        learning("theme", "unresolved"),
    ];
    assert_eq!(
        stdout(replay(file(&runs), &[])),
        "Runs stopped: 2 of 4 (50.0%)\nSteps of unresolved runs saved: 14 of 140 (10.0%)\n\
         Resolved runs stopped: 1 of 2 (50.0%)\n  lucky after 6 of 20 steps"
    );
    assert_eq!(stdout(replay(file(&[stuck("a", None)]), &[])), "Runs stopped: 1 of 1 (100.0%)");
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let huge = json!({"id": "huge", "steps": [{"action": "cat", "observation": "行\n".repeat(500_000)}]});
    let plain = file(&[stuck("a", None), json!({"id": "empty", "steps": []}), huge]);
    let windows = format!("\u{feff}{}", plain.trim_end().replace('\n', "\r\n \r\n"));
    let expected = [
        json!({"id": "a", "stopped_at": 5}),
        json!({"id": "empty", "stopped_at": null}),
        json!({"id": "huge", "stopped_at": null}),
    ];
    for saved in [plain, windows] {
        assert_eq!(stdout(replay(saved, &["--json"])), file(&expected).trim_end());
    }
}

#[test]
fn a_bad_line_is_named_and_nothing_is_scored() {
    let endless = vec![b'x'; 65 << 20];
    for (line, cause) in [
        (&br#"{"id": "b"}"#[..], "missing field `steps` at column 11"),
        (br#"{"id": "b", "steps": [{"action": "ls"}]}"#, "missing field `observation`"),
        (br#"{"id": "b", "outcome": "won", "steps": []}"#, "unknown variant `won`"),
        (br#"{"id": "b", "ste"#, "EOF while parsing"),
        (b"\xff\xfe", "it is not UTF-8"),
        (&endless, "it is longer than 64 MiB"),
    ] {
        let output = replay([file(&[stuck("a", None)]).as_bytes(), b"\n", line].concat(), &["--json"]);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.starts_with(&format!("tomte: cannot read runs.jsonl: line 3: {cause}")), "{error}");
        assert_eq!((output.status.code(), output.stdout), (Some(1), vec![]));
    }
    assert_eq!(replay("\n", &[]).stderr, b"tomte: cannot read runs.jsonl: it holds no runs\n");
}

#[test]
fn splices_are_suspected_and_intact_runs_are_not() {
    let runs = file(&[learning("invoice", "resolved"), learning("theme", "unresolved")]);
    assert_eq!(
        stdout(replay(&runs, &["--drift"])),
        "Splices suspected within 8 steps: 2 of 2 (100.0%)\nIntact resolved runs suspected: 0 of 1 (0.0%)\n\
         Their steps that raised a suspicion: 0 of 120 (0.0%)"
    );
    let expected = [
        json!({"id": "invoice", "suspected_at": [], "spliced_with": "theme", "noticed_after": 2}),
        json!({"id": "theme", "suspected_at": [], "spliced_with": "invoice", "noticed_after": 2}),
    ];
    assert_eq!(stdout(replay(&runs, &["--drift", "--json"])), file(&expected).trim_end());
    let alone = replay(file(&[stuck("a", None)]), &["--drift"]);
    assert_eq!(alone.stderr, b"tomte: a splice needs two runs, and the file holds one\n");
}
