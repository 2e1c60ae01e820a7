//! One task across Feishu, GitHub and mail. Each fake fails the test on a message that is not read here.

use serde_json::json;

use crate::main_job::setting;
use crate::pull_requests::another_approach;
use crate::support::feishu::{self, Feishu};
use crate::support::github::GitHub;
use crate::support::mail::{self, Mail};
use crate::support::model::{Role, call, matches, review, route, text};

crate::on_both_databases! {
    async fn a_complaint_in_a_chat_is_fixed_reviewed_discussed_by_mail_and_merged(database) {
        let (model, repo, mut tomte) = setting().await;
        let github = GitHub::host(&mut tomte, &repo, true).await;
        let (feishu, mail) = (Feishu::start(&mut tomte).await, Mail::start(&mut tomte).await);
        tomte.database(database).start().await;

        // Nobody mentions Tomte. It is silent until it has one pull request, and then says one line.
        model.then(Role::Filter, [matches(1, "平均值")]).will_fix();
        let complaint = feishu.say(feishu::TEAM, "ou_dev", "1 和 2 的平均值怎么算出来是 1").await;
        let pull = github.next("pulls").await;
        let (number, branch) = (pull["number"].as_u64().unwrap(), pull["head"]["ref"].as_str().unwrap());
        let line = feishu.next_reply().await;
        assert_eq!((&line.to, line.in_topic), (&complaint, true));
        assert!(line.text.starts_with("已提交 PR：Keep the fraction of a mean") && line.text.contains(pull["html_url"].as_str().unwrap()));
        tomte.settle().await;

        // A review asks for another approach: the same task adds a proved commit to the same pull request.
        model.then(Role::Worker, another_approach()).then(Role::Reviewer, [review(true)]);
        github.review(&tomte, number, "maintainer", "Please use statistics.fmean").await;
        github.next(&format!("pulls/{number}")).await;
        assert!(model.asked(Role::Worker, 4).await.contains("Please use statistics.fmean"));
        assert_eq!(repo.git(&["log", "--format=%s", &format!("main..{branch}")]), "Use fmean\nKeep the fraction of a mean");
        assert!(repo.git(&["show", &format!("{branch}:calc.py")]).contains("fmean"));
        tomte.settle().await;

        // A mail reaches it too, and is answered by mail alone.
        let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
        model.then(Role::Router, [route("attach", &id, "")]).then(Role::Worker, [call("answer", json!({"text": "Negative values work too."}))]);
        let question = mail.deliver(&tomte, mail::MEMBER, "The mean fix", "Does it hold for BigCorp's negative values?").await;
        assert_eq!(mail.next_reply().await.text.trim(), format!("I added this to task {id}."));
        let answer = mail.next_reply().await;
        assert_eq!((answer.text.trim(), answer.header("In-Reply-To")), ("Negative values work too.", question));
        tomte.settle().await;

        // Having read one person's mail, the worker may not write the pull request's text again.
        let tidy = call("edit", json!({"path": "calc.py", "old": "__import__(\"statistics\").fmean(values)", "new": "sum(values) / len(values) + 0"}));
        model.then(Role::Worker, [tidy, call("submit", json!({"title": "For BigCorp", "cause": "BigCorp asked."}))]);
        model.then(Role::Reviewer, [review(true)]).then(Role::Describer, [text(json!({"title": "Divide exactly", "cause": "Floor division."}))]);
        github.fail_ci(&tomte, number, "lint: __import__ is banned").await;
        assert!(!github.next(&format!("pulls/{number}")).await.to_string().contains("BigCorp"));
        tomte.settle().await;

        github.merge(&tomte, number).await;
        let task = tomte.only_task().await;
        assert_eq!([&task["state"], &task["outcome"], &task["result"]], ["ended", "merged", pull["html_url"].as_str().unwrap()]);
        tomte.settle().await;
        let status = tomte.cli(&["status"]).await;
        assert!(["feishu", "github", "mail"].iter().all(|source| status.contains(&format!("\n{source} "))) && !status.contains("never"), "{status}");
    }
}
