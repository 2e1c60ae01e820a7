//! Schedules in policies.

use super::{answer, id_of};
use crate::main_job::setting;
use crate::support::eventually;
use crate::support::model::Role;
use crate::support::repo::write;
use crate::support::tomte::{TOKEN, Tomte};

impl Tomte {
    /// `goal` tells this version from the last.
    fn nightly(&mut self, rules: &str, goal: &str) -> &mut Self {
        write(&self.dir.join("policies/nightly.md"), &format!("---\n{rules}\n---\n## Do\n{goal}\n"));
        self
    }

    async fn edit_nightly(&mut self, rules: &str, goal: &str) {
        self.nightly(rules, goal);
        eventually("the edit", async || (self.only_schedule().await["goal"] == goal).then_some(())).await;
    }
}

#[tokio::test]
async fn a_policy_runs_in_its_mode_and_within_its_limits() {
    let (model, _repo, mut tomte) = setting().await;
    let rules = |more| format!("schedule: 30 2 * * *\ntimezone: Europe/Berlin\ndelivers: answer\n{more}");
    let briefing =
        "---\nmode: act\ndelivers: briefing\nschedule: '@daily'\ntimezone: UTC\n---\n## Do\nBrief.";
    write(&tomte.dir.join("policies/briefing.md"), briefing);
    tomte.nightly(&rules(""), "Look.").set_clock("2027-03-27T12:00:00Z").start().await;
    assert_eq!(tomte.only_schedule().await["next_at"], "2027-03-28T01:00:00Z", "02:30 is skipped that night");
    tomte.reach("2027-03-28T01:00:01Z").await;

    model.then(Role::Worker, [answer("Two tests."), answer("Still two.")]);
    tomte.edit_nightly(&rules("mode: act\nrate: 1/week"), "Count the tests.").await;
    tomte.reach("2027-03-29T00:30:01Z").await;
    assert!(model.requests(Role::Worker)[0].to_string().contains("Count the tests."));
    tomte.reach("2027-03-30T00:30:01Z").await;

    tomte.edit_nightly(&rules("mode: shadow"), "Count again.").await;
    tomte.reach("2027-03-31T00:30:01Z").await;
    assert_eq!(tomte.occurrences("verdict").await, ["observed", "started", "refused", "started"]);
    assert_eq!(tomte.occurrences("policy").await, ["nightly"; 4]);
    assert_eq!(tomte.occurrences("reason").await[2], "its policy's rate of 1/week is reached");
    assert_eq!(tomte.said("schedules", 1).await, ["Two tests."]);
    assert_eq!(tomte.list("approvals").await.len(), 1);

    tomte.edit_nightly("mode: act\nschedule: 0 0 * * *\ntimezone: UTC", "Earlier.").await;
    assert_eq!(
        tomte.only_schedule().await["next_at"],
        "2027-04-01T00:00:00Z",
        "nothing is owed for the past"
    );
    tomte.nightly(&rules("mode: off"), "Rest.");
    eventually("no schedule", async || tomte.list("schedules").await.is_empty().then_some(())).await;
}

#[tokio::test]
async fn the_servers_zone_is_never_guessed_and_the_daily_limit_holds() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.env("TZ", "Asia/Tokyo").set("limits.unprompted_tasks_per_day = 0");
    tomte.nightly("mode: act\nschedule: '@daily'", "Look.").set_clock("2027-02-01T12:00:00Z").start().await;
    let id = id_of(&tomte.only_schedule().await);
    assert!(tomte.cli(&["schedules"]).await.contains("neither its policy nor [attention] has a `timezone`"));
    for (path, status) in
        [(format!("{id}/resume"), 409), (format!("{id}/cancel"), 409), ("x/cancel".into(), 404)]
    {
        let request = tomte.request("POST", &format!("/api/v1/schedules/{path}")).bearer_auth(TOKEN);
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    tomte.edit_nightly("mode: act\nschedule: '@daily'\ntimezone: UTC", "Look again.").await;
    tomte.reach("2027-02-02T00:00:01Z").await;
    assert_eq!(tomte.occurrences("reason").await, ["limits.unprompted_tasks_per_day is reached"]);
}
