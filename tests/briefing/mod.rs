//! Briefing.
use crate::support::model::Model;
use crate::support::tomte::Tomte;

#[tokio::test]
async fn clock() {
    let model = Model::start().await;
    let mut tomte = Tomte::new(&model.url);
    tomte.set_clock("2030-01-01T00:00:00Z").start().await;
    for t in ["2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z"] {
        tomte.set_clock(t);
        let date = crate::support::http()
            .get(format!("{}/healthz", tomte.url))
            .send()
            .await
            .unwrap()
            .headers()["date"]
            .clone();
        assert!(date.to_str().unwrap().contains(&t[..4]), "{date:?}");
    }
}
