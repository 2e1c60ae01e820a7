//! What a webhook's payload tells.

use serde::Deserialize;
use serde::de::Error;

use super::ci::Kind;
use super::events::{Found, Reader};
use super::objects::{Comment, Issue, Repository, Review, Run};

/// The last three are Gitea's reviews.
pub const KINDS: [&str; 10] = [
    "issues",
    "issue_comment",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "workflow_run",
    "check_run",
    "pull_request_approved",
    "pull_request_rejected",
    "pull_request_comment",
];

pub enum News {
    New(Found),
    /// It mentions Tomte, and did not before.
    Edited(Found),
    Labeled(Box<Issue>),
    Ci(Kind, Box<Run>),
    /// Gitea's review comes with neither its id nor its line comments, so only a poll can name it.
    Unnamed,
}

#[derive(Deserialize)]
pub struct Payload {
    /// Taken out before the rest is read.
    pub repository: Option<Repository>,
    action: String,
    changes: Option<Changes>,
    issue: Option<Issue>,
    pull_request: Option<Issue>,
    comment: Option<Comment>,
    /// Gitea's has another shape.
    review: Option<serde_json::Value>,
    workflow_run: Option<Box<Run>>,
    check_run: Option<Box<Run>>,
}

#[derive(Deserialize)]
struct Changes {
    title: Option<Change>,
    body: Option<Change>,
}

#[derive(Deserialize)]
struct Change {
    from: Option<String>,
}

pub fn read(reader: &Reader<'_>, kind: &str, payload: Payload) -> serde_json::Result<Option<News>> {
    let Payload { action, changes, issue, pull_request, comment, review, workflow_run, check_run, .. } =
        payload;
    let missing = serde_json::Error::missing_field;
    let issue = issue.or(pull_request).ok_or_else(|| missing("issue"));
    let comment = comment.ok_or_else(|| missing("comment"));
    let ci = |kind: Kind, run: Option<Box<Run>>| {
        let run = run.ok_or_else(|| missing("run"))?;
        Ok(kind.reports(&run).then_some(News::Ci(kind, run)))
    };
    // The words that an edit may have changed are the title, where there is one, and the body.
    let edited = |found: Option<Found>, title: &str, body: &str| {
        let changes = changes?;
        let was = |change: Option<Change>, now: &str| {
            change.map_or(now.to_owned(), |change| change.from.unwrap_or_default())
        };
        let before = format!("{}\n\n{}", was(changes.title, title), was(changes.body, body));
        found.filter(|found| found.as_edit.is_some() && !reader.mentions_tomte(&before)).map(News::Edited)
    };
    let news = |found: Option<Found>, title: &str, body: &str| match action.as_str() {
        "edited" => edited(found, title, body),
        _ => found.map(News::New),
    };
    Ok(match (kind, action.as_str()) {
        ("issues" | "pull_request", "opened" | "edited") => {
            let issue = issue?;
            news(Some(reader.opened(&issue)), issue.title.as_deref().unwrap_or_default(), issue.post.body())
        }
        // The second is Gitea's.
        ("issues", "labeled" | "label_updated") => Some(News::Labeled(Box::new(issue?))),
        ("pull_request", "closed") => reader.closed(&issue?).map(News::New),
        ("issue_comment", "created" | "edited") => {
            let comment = comment?;
            news(Some(reader.comment(&issue?, &comment)), "", comment.post.body())
        }
        ("pull_request_review_comment", "created" | "edited") => {
            let comment = comment?;
            news(Some(reader.line_comment(&issue?, &comment)), "", comment.post.body())
        }
        ("pull_request_review", "submitted" | "edited") => {
            let review = Review::deserialize(review.unwrap_or_default())?;
            news(reader.review(&issue?, &review), "", review.post.body())
        }
        ("workflow_run", "completed") => return ci(Kind::Workflow, workflow_run),
        ("check_run", "completed") => return ci(Kind::Check, check_run),
        (_, "reviewed") => Some(News::Unnamed),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    /// Every kind finds what it needs in it.
    fn sample(action: &str) -> Value {
        let (user, at) = (json!({"login": "ana", "type": "User"}), "2027-01-02T09:00:00Z");
        let branch = json!({"ref": "fix", "sha": "ab12", "repo": {"full_name": "acme/calc"}});
        let run = json!({"id": 4, "name": "CI", "run_attempt": 2, "conclusion": "failure", "head_sha": "ab12",
            "head_branch": "fix", "updated_at": at, "output": {"summary": "red"}});
        json!({
            "action": action, "changes": {"body": {"from": "hello"}},
            "pull_request": {"number": 1, "title": "Odd", "body": "@tomte ![](/attachments/0a)", "user": user,
                "state": "open", "created_at": at, "closed_at": at, "head": branch, "base": branch},
            "comment": {"id": 2, "body": "@tomte 看", "user": user, "path": "a.py", "line": 3, "diff_hunk": "@@"},
            "review": {"id": 3, "body": "@tomte no", "user": user, "state": "commented", "submitted_at": at},
            "workflow_run": run, "check_run": run,
        })
    }

    /// The id and the thread of the event, if there is one.
    fn check(kind: &str, json: &[u8]) -> Option<(String, String)> {
        let repo = serde_json::from_value(json!({"full_name": "acme/calc"})).unwrap();
        let reader =
            Reader { repo: &repo, login: Some("tomte"), site: &"https://example.com".parse().unwrap() };
        let found = match read(&reader, kind, serde_json::from_slice(json).ok()?).ok()?? {
            News::New(found) => found,
            News::Edited(found) => return Some((found.as_edit?.0, found.event.thread)),
            News::Ci(kind, run) => {
                reader.failure(kind, &run, &[Issue::deserialize(&sample("")["pull_request"]).unwrap()])?
            }
            News::Labeled(_) | News::Unnamed => return None,
        };
        Some((found.event.id, found.event.thread))
    }

    const CASES: [(&str, &str, &str); 8] = [
        ("pull_request", "opened", "acme/calc#1:opened"),
        ("pull_request", "edited", "acme/calc#1:mentioned"),
        ("issue_comment", "created", "comment-2:created"),
        ("issue_comment", "edited", "comment-2:mentioned"),
        ("pull_request_review", "submitted", "review-3:created"),
        ("pull_request_review_comment", "created", "line-comment-2:created"),
        ("workflow_run", "completed", "run-4:attempt-2"),
        ("check_run", "completed", "check-4:failed"),
    ];

    #[test]
    fn everything_on_a_pull_request_has_its_thread() {
        for (kind, action, id) in CASES {
            let found = check(kind, sample(action).to_string().as_bytes());
            assert_eq!(found, Some((id.to_owned(), "acme/calc#1".to_owned())));
        }
    }

    fn replace(value: &mut Value, path: &[Index], with: Value) {
        match (value, path) {
            (Value::Object(fields), [step, rest @ ..]) if !fields.is_empty() => {
                let nth = step.index(fields.len());
                replace(fields.values_mut().nth(nth).unwrap(), rest, with);
            }
            (value, _) => *value = with,
        }
    }

    fn odd_value() -> impl Strategy<Value = Value> {
        let times = ["-009999-01-02T01:59:59Z", "9999-12-30T22:00:00Z", "0001-01-01T00:00:00Z"];
        prop_oneof![
            select(vec![json!(null), json!([]), json!({}), json!(true), json!(-1), json!(u64::MAX)]),
            select(times.to_vec()).prop_map(Value::from),
            (r"(@tomte|```|\x00|\n|\.\./|https://|\PC){0,6}", 1usize..500)
                .prop_map(|(text, times)| json!(text.repeat(times))),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_mutated_payload_is_refused_or_stays_in_its_repository(
            (kind, action, _) in select(CASES.to_vec()),
            changes in prop::collection::vec((prop::collection::vec(any::<Index>(), 1..4), odd_value()), 0..4),
            flip in prop::option::weighted(0.2, any::<(Index, u8)>()),
        ) {
            let mut payload = sample(action);
            for (path, with) in changes {
                replace(&mut payload, &path, with);
            }
            let mut json = payload.to_string().into_bytes();
            if let Some((at, byte)) = flip {
                *at.get_mut(&mut json) = byte;
            }
            if let Some((id, thread)) = check(kind, &json) {
                prop_assert!(id.len() < 100 && thread.starts_with("acme/calc"), "{id} in {thread}");
            }
        }
    }
}
