//! Tasks and notices, as the API gives them.

use protocol::{
    Approval, Body, Delivery, Enclosure, Finding, Heard, Intervention, Kind, Proof, Report, Review, Ruling,
    Source, Task, TaskId, Time,
};
use schemars::JsonSchema;
use serde::Serialize;
use store::{Db, Outgoing, Totals};

#[derive(Serialize, JsonSchema)]
pub struct WholeTask {
    #[serde(flatten)]
    task: Task,
    usage: Totals,
    approvals: Vec<Decided>,
    interventions: Vec<Intervention>,
    finding: Option<Finding>,
    events: Vec<Heard>,
    notices: Vec<Notice>,
}

#[derive(Serialize, JsonSchema)]
struct Decided {
    #[serde(flatten)]
    approval: Approval,
    ruling: Option<Ruling>,
    by: Option<String>,
}

impl WholeTask {
    pub async fn read(db: &mut Db, task: Task) -> anyhow::Result<Self> {
        let decided = |(approval, ruled): (Approval, Option<(Ruling, String)>)| {
            let (ruling, by) = ruled.unzip();
            Decided { approval, ruling, by }
        };
        Ok(Self {
            usage: db.spent_by(&task.id).await?.into(),
            approvals: db.rulings(&task.id).await?.into_iter().map(decided).collect(),
            interventions: db.interventions(&task.id).await?,
            finding: db.finding(&task.id).await?,
            events: db.events_of(&task.id).await?,
            notices: db.notices_of(&task.id).await?.into_iter().map(Notice::from).collect(),
            task,
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Notice {
    seq: i64,
    id: String,
    task: Option<TaskId>,
    kind: Kind,
    source: Source,
    thread: String,
    reply_to: String,
    delivery: Delivery,
    detail: String,
    /// If it is deferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
    /// The notices that it sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    digest_of: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    review: Option<Review>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Content {
    Message { text: String, link: Option<String>, options: Vec<String> },
    Change { change: Box<Change> },
}

#[derive(Serialize, JsonSchema)]
struct Change {
    title: String,
    cause: String,
    branch: String,
    tree: String,
    patch: String,
    proof: Proof,
    held_for: Vec<String>,
}

impl From<Outgoing> for Notice {
    fn from(Outgoing { seq, notice, delivery, detail, due_at, .. }: Outgoing) -> Self {
        let protocol::Notice { id, task, to, kind, body, digest_of, enclosure, .. } = notice;
        let protocol::Address { source, thread, reply_to, .. } = to.address;
        let until = (delivery == Delivery::Deferred).then_some(due_at);
        let detail = until
            .into_iter()
            .fold(detail, |detail, until| format!("{detail}, until {}", jiff::Timestamp::from(until)));
        let (report, review) = match enclosure {
            Some(Enclosure::Report(report)) => (Some(report), None),
            Some(Enclosure::Review(review)) => (None, Some(review)),
            None => (None, None),
        };
        let content = match body {
            Body::Message { text, link, options } => Content::Message { text, link, options },
            Body::PullRequest(change) => {
                let protocol::PullRequest { title, cause, branch, tree, patch, proof, held_for, .. } =
                    *change;
                Content::Change {
                    change: Change {
                        title,
                        cause,
                        branch,
                        tree,
                        patch: patch.text().into_owned(),
                        proof,
                        held_for,
                    }
                    .into(),
                }
            }
        };
        Self {
            seq,
            id,
            task,
            kind,
            source,
            thread,
            reply_to,
            delivery,
            detail,
            until,
            digest_of,
            report,
            review,
            content,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct TaskFinding {
    pub task: TaskId,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Serialize, JsonSchema)]
pub struct Alert {
    subject: String,
    text: String,
    since: Time,
    recovering: bool,
}

impl From<store::Alert> for Alert {
    fn from(store::Alert { subject, text, since, calm_since, .. }: store::Alert) -> Self {
        Self { subject, text, since, recovering: calm_since.is_some() }
    }
}
