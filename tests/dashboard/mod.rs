//! The pages as the server sends them. `peers::browser` uses them in Chromium.

use serde_json::json;

use crate::main_job::setting;
use crate::support::eventually;
use crate::support::github::GitHub;
use crate::support::model::{Model, Role, bash, call, matches, mend, no_match, review, route};
use crate::support::repo::{MEAN_TEST, Repo, write};
use crate::support::tomte::{TOKEN, Tomte};

/// It leaves an attribute and a text area, and makes an element, wherever it is not escaped.
pub const MARKUP: &str = r#""></textarea><x-evil><script>alert(1)</script>[a](javascript:alert(2))"#;
const LISTINGS: [&str; 8] =
    ["/", "/tasks", "/findings", "/events", "/policies", "/policies/fix-bugs", "/chat", "/activity"];

/// A running Tomte with something on each page, and `MARKUP` in all that people and models write.
pub struct History {
    pub tomte: Tomte,
    /// Each page that shows some of it.
    pub pages: Vec<String>,
    /// The task whose fix waits for approval.
    held: String,
    _peers: (Model, Repo),
}

impl History {
    pub async fn on(database: Option<String>) -> Self {
        let (model, repo, mut tomte) = setting().await;
        let policy =
            format!("---\nmode: shadow\nproof: reproduce\n---\n## When\nA bug. {MARKUP}\n## Do\n{MARKUP}\n");
        write(&tomte.dir.join("policies/fix-bugs.md"), &policy);
        tomte.database(database).start().await;
        let say = async |thread: &str, text: &str| {
            let event = json!({"thread": thread, "author": MARKUP, "text": format!("{text} {MARKUP}"), "addressed": thread == "dashboard"});
            tomte.post("events", event).await;
            tomte.settle().await;
        };

        model.then(Role::Filter, [no_match(), matches(1, "mean")]).then(Role::Reviewer, [review(true)]);
        model
            .then(Role::Worker, [bash(format!("echo '# {MARKUP}' | tee -a calc.py"))])
            .then(Role::Worker, mend());
        model.then(Role::Worker, [call("submit", json!({"title": MARKUP, "cause": MARKUP}))]);
        say(MARKUP, "100% Éclairs for 午饭").await;
        say("general", "the mean is off").await;
        let held = tomte.only_task().await["id"].as_str().unwrap().to_owned();

        let test = call(
            "write",
            json!({"path": "tests/test_half.py", "content": format!("{MEAN_TEST}# {MARKUP}\n")}),
        );
        model.then(Role::Worker, [test, call("give_up", json!({"reason": MARKUP, "reproduced": true}))]);
        let unfixed = tomte.assign(&format!("halves {MARKUP}")).await;
        tomte.settle().await;

        model.then(Role::Router, [route("start", "", MARKUP)]);
        model.then(
            Role::Worker,
            [call("ask", json!({"question": format!("Which? {MARKUP}"), "options": [MARKUP, "Neither"]}))],
        );
        say("dashboard", "round it").await;
        let refused = tomte.request("POST", &format!("/api/v1/tasks/{unfixed}/notes")).bearer_auth(TOKEN);
        assert_eq!(refused.json(&json!({"text": MARKUP})).send().await.unwrap().status(), 409);

        let mut pages = LISTINGS.map(str::to_owned).to_vec();
        for id in crate::support::column(&tomte.list("tasks").await, "id") {
            pages.extend([format!("/tasks/{id}"), format!("/tasks/{id}/context")]);
        }
        Self { tomte, pages, held, _peers: (model, repo) }
    }
}

impl Tomte {
    async fn page_for(&self, token: &str, language: &str, path: &str) -> String {
        let request = self.request("GET", path).bearer_auth(token).header("accept", "text/html");
        let response = request.header("accept-language", language).send().await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
        response.text().await.unwrap()
    }

    async fn page(&self, path: &str) -> String {
        self.page_for(TOKEN, "en", path).await
    }

    async fn shows_in_both_languages(&self, path: &str, english: &str, chinese: &str) {
        for (language, words) in [("en", english), ("zh-CN", chinese)] {
            let page = self.page_for(TOKEN, language, path).await;
            assert!(
                page.contains(&format!("<html lang=\"{language}\"")) && page.contains(words),
                "{path} lacks {words}"
            );
        }
    }
}

crate::on_both_databases! {
    async fn each_empty_page_says_what_will_be_there(database) {
        let (_model, _repo, mut tomte) = setting().await;
        tomte.database(database).start().await;
        for (path, english, chinese) in [
            ("/", "Nothing needs you.", "没有需要你处理的事"),
            ("/?days=30", "No model has been called.", "还没有调用过模型"),
            ("/tasks", "A task starts when", "就会产生任务"),
            ("/findings", "A policy in shadow mode", "影子模式的策略"),
            ("/events", "heard nothing yet", "还没有听到任何消息"),
            ("/policies", "Acting", "执行"),
            ("/policies/new", "## When", "用上周的消息回放"),
            ("/chat", "Say what you need", "直接说你的需求"),
            ("/activity", "is recorded here", "都会记录在这里"),
        ] {
            tomte.shows_in_both_languages(path, english, chinese).await;
        }
    }

    async fn full_pages_show_the_record_as_text_and_offer_a_reader_no_action(database) {
        let History { tomte, pages, held, _peers } = &History::on(database).await;
        for (path, english, chinese) in [
            ("/", "A change to acme/calc", "正在等待回答"),
            ("/findings", "test_fraction", "改动：acme/calc"),
            ("/events", "Started a task", "已忽略"),
            ("/chat", "round it", "Neither"),
            ("/activity", "Add a note", "被拒绝"),
            (&format!("/tasks/{held}"), "+    return sum(values) / len(values)", "等待你的审批"),
            (&format!("/tasks/{held}/context?step=2"), "Keep functions tiny.", "模型在第 2 步看到的内容"),
        ] {
            tomte.shows_in_both_languages(path, english, chinese).await;
        }

        let reader = ::dashboard::read_token(&protocol::Secret::new(TOKEN));
        for path in pages {
            let page = tomte.page(path).await;
            assert!(page.contains("&lt;x-evil&gt;") && !page.contains("<x-evil"), "{path}");
            assert!(!tomte.page_for(reader.expose(), "zh-CN", path).await.contains("data-post"), "{path}");
        }
        assert!(tomte.page(&format!("/tasks/{held}")).await.contains("/approve"));

        for (path, rows) in [
            ("/events", 4),
            ("/events?show=matched", 1),
            ("/events?show=ignored", 1),
            ("/events?show=ignored&q=mean", 0),
            ("/events?q=MEAN", 1),
            ("/events?q=Éclairs for 午饭", 1),
            ("/events?q=%25", 1),
            ("/events?q=m_an", 0),
            ("/events?before=2", 1),
            ("/events?q=%00&show=%00&before=-9", 0),
            ("/tasks", 3),
            ("/tasks?show=gave_up", 1),
            ("/tasks?show=open", 1),
("/tasks?show=proved", 1),
            ("/tasks?q=HALVES", 1),
            (&format!("/tasks?q={held}"), 1),
        ] {
            assert_eq!(tomte.page(path).await.matches("<li ").count(), rows, "{path}");
        }
    }
}

#[tokio::test]
async fn older_events_are_a_link_away() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.start().await;
    for number in 1..=41 {
        tomte.overhear(&format!("message {number}.")).await;
    }
    let first = tomte.page("/events").await;
    assert!(first.contains("&amp;before=2\"") && !first.contains("message 1."));
    let second = tomte.page("/events?before=2").await;
    assert!(second.contains("message 1.") && !second.contains("message 2.") && !second.contains("Older"));
}

#[tokio::test]
async fn the_overview_shows_a_connector_that_hears() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    github.polling_alone(&mut tomte);
    tomte.start().await;
    eventually("GitHub's health", async || tomte.page("/").await.contains(">Hearing<").then_some(())).await;
    assert!(tomte.page("/").await.contains(">github<"));
}
