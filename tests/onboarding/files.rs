//! Files as people really save them.

use crate::main_job::setting;
use crate::support::model::{Role, no_match};

const CONFIG: &str = "# 配置\npolicies_dir = \"策略\"\nmodels.default = { protocol = \"openai\", base_url = \"URL\", name = \"m\" }\n";
const POLICY: &str = "---\nmode: observe\n---\n## When\n有人说“导出”坏了。\n## Do\n修好它。\n";
const EVENTS: &str = "{\"id\": \"a\", \"thread\": \"群\", \"author\": \"dev\", \"text\": \"“导出”坏了\", \"at\": \"2020-01-01T09:00:00Z\"}\n";
const RUNS: &str = "{\"id\": \"一\", \"steps\": [{\"action\": \"ls\", \"observation\": \"“空”\"}]}\n";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn each_file_reads_the_same_from_windows_or_names_the_cause_and_the_line() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.config.clear();
    std::fs::create_dir(tomte.dir.join("策略")).unwrap();
    let save = |name: &str, bytes: &[u8]| std::fs::write(tomte.dir.join(name), bytes).unwrap();
    let (config, replay) =
        (CONFIG.replace("URL", &model.url), ["policies", "replay", "--json", "events.jsonl"]);
    let files: [(&str, &str, &[&str]); 4] = [
        ("tomte.toml", &config, &replay),
        ("策略/导出.md", POLICY, &replay),
        ("events.jsonl", EVENTS, &replay),
        ("runs.jsonl", RUNS, &["watchdog", "replay", "--json", "runs.jsonl"]),
    ];
    files.iter().for_each(|(name, text, _)| save(name, text.as_bytes()));
    for (name, text, args) in files {
        let plain = tomte.cli(args).await;
        save(name, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).as_bytes());
        assert_eq!(tomte.cli(args).await, plain, "{name}");
        save(name, &utf16(text));
        let error = tomte.refusal_of(args).await;
        assert!(error.contains(&format!("{name}: line 1: it is not UTF-8")), "{error}");
        save(name, text.as_bytes());
    }

    let cases = ["eval", "--list", "--cases", "cases.jsonl"];
    save("tomte.toml", format!("{config}repos = [{{ name = 'a', url = '.', test = 'true' }}]").as_bytes());
    for (name, bytes, args, cause) in [
        ("cases.jsonl", utf16("{\"commit\": \"a\"}"), cases, "line 1: it is not UTF-8"),
        (
            "cases.jsonl",
            "\n{“commit”: “a”}".into(),
            cases,
            "line 2: key must be a string at column 2 (the line has curly quotes",
        ),
        ("events.jsonl", "{\"thread\"：\"a\"}".into(), replay, "full-width punctuation"),
        ("events.jsonl", format!("[\n{EVENTS}]").into(), replay, "each line must be one JSON object"),
        ("events.jsonl", EVENTS.repeat(2).replace('\n', "\r").into(), replay, "CR alone"),
        ("events.jsonl", "\r\n".into(), replay, "it holds no events"),
        ("tomte.toml", "\npolicies_dir = “策略”".into(), replay, "curly quotes"),
        ("tomte.toml", b"\n\n# \xc5\xe4\xd6\xc3".into(), replay, "line 3: it is not UTF-8"),
    ] {
        save(name, &bytes);
        let error = tomte.refusal_of(&args).await;
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
