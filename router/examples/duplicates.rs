//! How often a report's earlier duplicate is among the router's candidates.
//!
//! Takes a file of reports, oldest first, one a line: `{"id", "title", "body", "earlier_duplicates": [id]}`.
//! After it may come a model's name or folder, or `keywords` for no model.

use anyhow::{Context, Result};
use protocol::Event;
use recall::{Embedder, Settings, Text};
use serde::Deserialize;
use store::Store;
use tomte_router::catalog::{Catalog, Clues, MOST_CANDIDATES};

#[derive(Deserialize)]
struct Report {
    id: String,
    title: String,
    body: Option<String>,
    earlier_duplicates: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: duplicates FILE [MODEL]")?;
    let file = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let reports = serde_json::Deserializer::from_str(file.trim_start_matches('\u{feff}')).into_iter();
    let reports: Vec<Report> = reports.collect::<Result<_, _>>()?;
    let scratch = tempfile::tempdir()?;
    let (store, embedder) = (Store::open_file(&scratch.path().join("tomte.db")).await?, embedder().await?);
    let (mut catalog, mut earlier) = (Catalog::default(), Vec::<&str>::new());
    let (mut duplicates, mut found, mut certain, mut agreed) = (0, 0, 0, 0);
    for report in &reports {
        let text = format!("{}\n\n{}", report.title, report.body.as_deref().unwrap_or_default());
        let mut clues = Clues::of([&Event { text, ..Event::default() }], None);
        let is_duplicate = |id: &&str| report.earlier_duplicates.iter().any(|duplicate| duplicate == id);
        if !report.earlier_duplicates.is_empty() {
            catalog.embed(&mut clues, &embedder, &store).await;
            catalog.finish_embedding().await;
            duplicates += 1;
            found += usize::from(catalog.candidates(&clues, &earlier, &[]).iter().any(is_duplicate));
        }
        if let Some(same) =
            earlier.iter().find(|id| catalog.get(id).is_some_and(|known| known.same_as(&clues).is_some()))
        {
            println!("{} is taken for {same} without a model", report.id);
            certain += 1;
            agreed += usize::from(is_duplicate(same));
        }
        catalog.add(&report.id, clues);
        earlier.insert(0, &report.id);
    }
    println!(
        "Among {MOST_CANDIDATES} candidates: {found} of {duplicates} duplicates, in {} reports.",
        reports.len()
    );
    println!("Certain without a model: {certain}, of which the file links {agreed}.");
    Ok(())
}

/// Its model is loaded, so that no report is searched without it.
async fn embedder() -> Result<Embedder> {
    #[allow(deprecated, reason = "as in the binary")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let settings = match std::env::args().nth(2) {
        Some(word) if word == "keywords" => return Ok(Embedder::off()),
        Some(folder) if std::fs::exists(&folder)? => {
            Settings { folder: Some(folder.into()), ..Settings::default() }
        }
        model => Settings { model, ..Settings::default() },
    };
    let embedder = Embedder::new(&settings, "target".as_ref(), None)?;
    embedder.documents(&[Text::plain("Ready?")]).await?;
    Ok(embedder)
}
