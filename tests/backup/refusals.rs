//! Whatever is refused changes nothing.

use rustix::process::Signal;
use store::backup::check;

use super::rows;
use crate::support::tomte::Tomte;

/// It has never run, and its database has one memory.
async fn with_a_memory(database: Option<String>) -> Tomte {
    let mut tomte = Tomte::new("http://127.0.0.1:1");
    tomte.database(database).set("search.embeddings = false");
    tomte.cli(&["memory", "add", "Releases are on Tuesdays"]).await;
    tomte
}

#[tokio::test]
async fn only_an_earlier_backup_is_replaced_and_only_on_request() {
    let tomte = with_a_memory(None).await;
    let file = tomte.back_up("file").await;
    tomte.cli(&["memory", "add", "Lunch is at noon"]).await;
    assert_eq!(
        tomte.refusal_of(&["backup", "file"]).await,
        "tomte: cannot back up to file: it exists; choose another name, or give --replace\n"
    );
    assert_eq!(rows(&file)["memories"].len(), 1);
    assert!(tomte.refusal_of(&["backup", "--replace", ".tomte/tomte.db"]).await.contains("is not a backup"));
    tomte.cli(&["backup", "--replace", "file"]).await;
    assert_eq!(rows(&file)["memories"].len(), 2);
    assert_eq!(tomte.dir.read_dir().unwrap().count(), ["file", ".tomte", "policies", "tomte.toml"].len());

    let unused = Tomte::new("http://127.0.0.1:1");
    assert!(unused.refusal_of(&["backup", "file"]).await.contains("has never run here"));
}

#[tokio::test]
async fn a_file_that_is_cut_damaged_or_newer_is_refused_before_anything_is_made() {
    let whole = std::fs::read_to_string(with_a_memory(None).await.back_up("file").await).unwrap();
    let (header, rest) = whole.split_once('\n').unwrap();
    let (tomte, last_line) = (Tomte::new("http://127.0.0.1:1"), whole.trim_end().rfind('\n').unwrap());
    for (content, why) in [
        (String::new(), "not a backup"),
        ("SQLite format 3\0".to_owned(), "not a backup"),
        (whole[..last_line].to_owned(), "cut short after line"),
        (whole[..last_line - 5].to_owned(), "cut short at line"),
        (whole.replace("Tuesdays", "Tuesdayz"), "checksum does not agree"),
        (whole.repeat(2), "more follows its end"),
        (format!("{}\n{rest}", header.replace("\"format\":", "\"format\":99")), "newer Tomte"),
    ] {
        std::fs::write(tomte.dir.join("file"), content).unwrap();
        let refusal = tomte.refusal_of(&["restore", "file"]).await;
        assert!(refusal.contains(why), "{refusal}");
        assert!(!tomte.dir.join(".tomte").exists());
    }

    for at in (0..whole.len() - 1).step_by(7) {
        let mut flipped = whole.clone().into_bytes();
        flipped[at] ^= 1 << (at % 8);
        assert!(check(&whole.as_bytes()[..at]).is_err() && check(&flipped[..]).is_err(), "at byte {at}");
    }

    std::fs::write(tomte.dir.join("file"), format!("\u{feff}{}", whole.replace('\n', "\r\n\r\n"))).unwrap();
    assert!(tomte.cli(&["restore", "--check", "file"]).await.starts_with("It is whole"));
    assert!(!tomte.dir.join(".tomte").exists());
    tomte.cli(&["restore", "file"]).await;
    assert!(tomte.cli(&["memory", "list"]).await.contains("Tuesdays"));
}

crate::on_both_databases! {
    async fn a_database_that_is_in_use_or_not_empty_is_refused(database) {
        let mut tomte = with_a_memory(database.clone()).await;
        let file = tomte.back_up("file").await;
        tomte.start().await;
        assert!(tomte.refusal_of(&["restore", "file"]).await.contains("another Tomte is running"));
        if database.is_some() {
            let mut elsewhere = Tomte::new("http://127.0.0.1:1");
            let refusal = elsewhere.database(database).refusal_of(&["restore", file.to_str().unwrap()]).await;
            assert!(refusal.contains("in use by a running Tomte"), "{refusal}");
        }
        tomte.signal(Signal::TERM).await;
        let before = rows(&tomte.back_up("before").await);
        assert!(tomte.refusal_of(&["restore", "file"]).await.contains("is not empty"));
        assert_eq!(rows(&tomte.back_up("after").await), before);
    }

    async fn a_restore_that_fails_half_way_leaves_the_empty_tables_that_were_there(database) {
        let whole = std::fs::read_to_string(with_a_memory(None).await.back_up("file").await).unwrap();
        let mut tomte = Tomte::new("http://127.0.0.1:1");
        let url = database.unwrap_or_else(|| format!("sqlite://{}/new.db?mode=rwc", tomte.dir.display()));
        store::Store::open(&url).await.unwrap().close().await;
        let cut = &whole.as_bytes()[..whole.len() - 9];
        assert!(store::backup::restore(&url, cut, true, protocol::Time::now()).await.is_err());
        assert!(rows(&tomte.database(Some(url)).back_up("empty").await)["memories"].is_empty());

        std::fs::write(tomte.dir.join("file"), whole).unwrap();
        tomte.cli(&["restore", "file"]).await;
        assert!(tomte.cli(&["memory", "list"]).await.contains("Tuesdays"));
    }
}
