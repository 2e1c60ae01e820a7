//! Real sentence models: the default, an XLM-RoBERTa in bf16, and a BERT in f32.

use recall::{Embedder, Settings, Text};

use crate::main_job::setting;
use crate::support::eventually;
use crate::support::tomte::Tomte;

const USUAL: &str = "granite-embedding-107m-multilingual";

/// The first values come from the tokenizers library for Python and a forward pass in NumPy.
#[tokio::test]
async fn vectors_are_those_of_another_implementation() {
    for (name, expected) in [
        (USUAL, [8, 33, 21, 33, 1, 13, 20, 21, 33, -25, -14, 37]),
        ("all-MiniLM-L6-v2", [9, -5, -37, 10, 58, 32, -42, 39, -7, 34, 39, -26]),
    ] {
        let settings = Settings { folder: Some(super::installed(name)), ..Settings::default() };
        let embedder = Embedder::new(&settings, "".as_ref(), None).unwrap();
        let texts =
            ["Another text in the batch.", "Exporting a report crashes. 导出报表时崩溃"].map(Text::plain);
        let vector = embedder.documents(&texts).await.unwrap().remove(1).0;
        assert_eq!(vector.len(), 384);
        assert!(
            vector.iter().zip(expected).all(|(ours, theirs)| ours.abs_diff(theirs) <= 1),
            "{name}: {vector:?}"
        );
    }
}

#[tokio::test]
async fn a_report_finds_its_task_in_another_language_and_the_memory_comes_back() {
    let (model, _repo, mut tomte) = setting().await;
    tomte.set(&format!(
        "search = {{ folder = '{}', unload_after = '3s' }}",
        super::installed(USUAL).display()
    ));
    let task = tomte.bury(&model, "导出报表时程序崩溃").await;
    let before = megabytes(&tomte);
    tomte.comes_to_find(&model, "the app crashes when I export a report", &task).await;
    let loaded = megabytes(&tomte);
    assert!((before + 40..before + 120).contains(&loaded), "from {before} to {loaded} MiB");

    tomte.has_logged("the search model is idle").await;
    eventually("the memory to come back", async || (megabytes(&tomte) + 35 <= loaded).then_some(())).await;
}

fn megabytes(tomte: &Tomte) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", tomte.service_pid())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    kilobytes.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
