//! Writing a mail, and waiting a fortnight for the reply.

use rustix::process::Signal;
use serde_json::json;

use super::{go, march, plan};
use crate::main_job::setting;
use crate::support::mail::Mail;
use crate::support::model::{Model, Role, call};
use crate::support::repo::Repo;
use crate::support::tomte::Tomte;

const VENDOR: &str = "support@vendor.test";

struct Fortnight {
    model: Model,
    tomte: Tomte,
    mail: Mail,
    id: String,
    /// The Message-ID of the mail to the vendor.
    sent: String,
    _repo: Repo,
}

/// An hour before the deadline, after three restarts.
async fn nearly_over(database: Option<String>) -> Fortnight {
    let (model, _repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    let states = "name: write, agent: Ask the vendor., next: [reply]
                  name: reply, wait: reply, within: 14d, next: [done, off]";
    let send = json!({"via": "mail", "to": [VENDOR], "subject": "The fix", "text": "When is it due?"});
    model.then(Role::Worker, [plan(states), call("send", send), go("reply", "")]);
    tomte.database(database).set_clock(&march("01T09:00")).start().await;
    let id = tomte.assign("Ask the vendor when the fix is due, and wait two weeks at most.").await;
    tomte.cli(&["approvals", "approve", &tomte.awaited().await.1]).await;
    let sent = mail.next_reply().await;
    assert_eq!(sent.to, [VENDOR]);
    let deadline = tomte.parked(&id, "reply", 0).await["deadline"].clone();
    assert!(deadline.as_str().unwrap().starts_with("2031-03-15T09:0"), "{deadline}");
    tomte.settle().await;

    let epoch = tomte.task(&id).await["epoch"].clone();
    for (signal, time) in [(Signal::KILL, "04T09:00"), (Signal::TERM, "09T09:00"), (Signal::KILL, "15T08:00")]
    {
        tomte.signal(signal).await;
        tomte.set_clock(&march(time)).start().await;
        assert_eq!(tomte.parked(&id, "reply", 0).await["deadline"], deadline);
    }
    assert_eq!(tomte.task(&id).await["epoch"], epoch, "no worker took it up meanwhile");
    assert_eq!(model.requests(Role::Worker).len(), 3);
    Fortnight { model, tomte, mail, id, sent: sent.id, _repo }
}

crate::on_both_databases! {
    async fn a_reply_on_the_last_day_is_acted_on(database) {
        let Fortnight { model, tomte, mail, id, sent, .. } = &nearly_over(database).await;
        model.then(Role::Worker, [go("done", "The vendor says April.")]);
        mail.follow_up(tomte, VENDOR, sent, "It is due in April.").await;

        let told = model.asked(Role::Worker, 4).await;
        assert!(told.contains("(a stranger)") && told.contains("It is due in April."), "{told}");
        assert_eq!(tomte.task_in(id, "ended").await["outcome"], "answered");
        assert_eq!(tomte.said("tasks", 2).await[1..], ["The vendor says April."]);
        assert_eq!(tomte.path(id).await, "write:done reply:heard done:");
        assert_eq!(tomte.task(id).await["usage"]["calls"], 4);
    }

    async fn silence_is_acted_on_when_the_time_is_up(database) {
        let Fortnight { model, tomte, id, .. } = &mut nearly_over(database).await;
        model.then(Role::Worker, [go("off", "The vendor never replied.")]);
        tomte.set_clock(&march("15T10:00"));

        assert!(model.asked(Role::Worker, 4).await.contains("did not come in time"));
        assert_eq!(tomte.task_in(id, "ended").await["outcome"], "gave_up");
        assert_eq!(tomte.said("tasks", 2).await[1..], ["The vendor never replied."]);
        assert_eq!(tomte.path(id).await, "write:done reply:expired off:");
        assert_eq!(tomte.task(id).await["usage"]["calls"], 4);
    }
}
