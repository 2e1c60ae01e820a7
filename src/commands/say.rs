use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{print, print_json, text};
use crate::client::Client;

#[derive(clap::Args)]
pub struct Args {
    /// The message, or - to read it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// The chat to say it in
    #[arg(long, default_value = "cli")]
    thread: String,
    /// Who says it [default: $USER]
    #[arg(long)]
    author: Option<String>,
    /// Say it in passing instead of to Tomte
    #[arg(long)]
    overheard: bool,
    /// The id of an earlier message or of Tomte's question; its task gets this one
    #[arg(long, value_name = "ID")]
    reply_to: Option<String>,
    /// Print Tomte's answers until the last one [default: on a terminal]
    #[arg(long, conflicts_with = "overheard")]
    wait: bool,
}

pub async fn run(client: &Client, args: Args, json: bool) -> Result<()> {
    let message =
        if args.text == ["-"] { std::io::read_to_string(std::io::stdin())? } else { args.text.join(" ") };
    anyhow::ensure!(!message.trim().is_empty(), "the message is empty");
    let author = args.author.unwrap_or_else(usual_author);
    let event = json!({"thread": args.thread, "author": author, "text": message, "addressed": !args.overheard, "reply_to": args.reply_to});
    let accepted = client.post(&["events"], &[], Some(&event)).await?;
    if json {
        print_json(&accepted)?;
    } else {
        print(format!("Heard as {}.", text(&accepted["id"])))?;
    }
    super::pause::remind(client).await?;
    if args.wait || (!args.overheard && std::io::stdout().is_terminal()) {
        follow(client, &args.thread, &accepted, json).await?;
    }
    Ok(())
}

pub fn usual_author() -> String {
    crate::config::variable("USER").unwrap_or_else(|| "operator".to_owned())
}

async fn follow(client: &Client, thread: &str, accepted: &Value, json: bool) -> Result<()> {
    let mut shown = Vec::new();
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let task = client.get(&["events", text(&accepted["key"])]).await?["task"].take();
        let notices = client.all(&["notices"], &[("thread", thread)]).await?;
        // A later message in the same task is answered in this one's stead.
        let first =
            notices.iter().position(|notice| notice["reply_to"] == accepted["id"]).unwrap_or(notices.len());
        for notice in notices[first..].iter().filter(|notice| {
            notice["reply_to"] == accepted["id"] || (!task.is_null() && notice["task"] == task)
        }) {
            if shown.contains(&notice["id"]) {
                continue;
            }
            shown.push(notice["id"].clone());
            if json { print_json(notice) } else { print(describe(notice, thread)) }?;
            if notice["kind"] != "acknowledgement" {
                return Ok(());
            }
        }
    }
}

fn describe(notice: &Value, thread: &str) -> String {
    let said = format!("{}\n{}", text(&notice["text"]), text(&notice["link"])).trim_end().to_owned();
    if notice["kind"] != "question" {
        return super::task::report_line(notice).into_iter().fold(said, |said, line| said + "\n" + &line);
    }
    let options =
        notice["options"].as_array().into_iter().flatten().map(|option| format!("\n- {}", text(option)));
    let said = said + &options.collect::<String>();
    format!("{said}\nAnswer with: tomte say --thread {thread:?} --reply-to {} \"…\"", text(&notice["id"]))
}
