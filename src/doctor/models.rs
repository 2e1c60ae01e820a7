//! One small, metered call for each model and each way in which it is used.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use connectors::Check;
use llm::{Call, Llm, Message, Question, Role, Settings, Tool};
use protocol::Secret;
use serde_json::{Value, json};
use store::Store;

use super::Report;
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(120);

struct Probe {
    role: Role,
    /// Without its fallback, which must not answer for it.
    settings: Settings,
    key: Option<Secret>,
}

pub async fn check(config: &Config, store: Option<Store>, report: &mut Report) -> Result<()> {
    let (probes, faults) = probes(config);
    for fault in faults {
        report.add(Check::failed("model", fault, "See Models in docs/configuration.md."))?;
    }
    for probe in probes {
        let part = format!("model {}", probe.settings.name);
        let Some(store) = &store else {
            report.add(Check::unverified(&part, "no call is made unmetered", "Mend the store first."))?;
            continue;
        };
        let remedy = match probe.role {
            Role::Worker => "Check its key, base_url and name. The worker needs a model that can call tools.",
            _ => "Check its key, base_url and name. This role needs a model that can answer in JSON.",
        };
        let result = report.during(&part, probe.run(config, store)).await;
        report.add(Check::of(&part, result, remedy))?;
    }
    Ok(())
}

/// Neither list has a repeat.
fn probes(config: &Config) -> (Vec<Probe>, Vec<String>) {
    let (mut probes, mut faults) = (Vec::<Probe>::new(), Vec::new());
    for role in Role::ALL.into_iter().filter(|role| *role != Role::Embedding) {
        let models = config.models_of(role).unwrap_or_else(|fault| {
            let fault = format!("{fault:#}");
            faults.extend((!faults.contains(&fault)).then_some(fault));
            Vec::new()
        });
        for (mut settings, key) in models {
            settings.fallback = None;
            let is_like = |other: &Probe| {
                other.settings == settings && (other.role == Role::Worker) == (role == Role::Worker)
            };
            if !probes.iter().any(is_like) {
                probes.push(Probe { role, settings, key });
            }
        }
    }
    (probes, faults)
}

impl Probe {
    async fn run(&self, config: &Config, store: &Store) -> Result<String> {
        let Self { role, settings, key } = self;
        let only = |asked| Ok(Vec::from_iter((asked == *role).then(|| (settings.clone(), key.clone()))));
        let (llm, started) = (Llm::new(store.clone(), config.limits.daily(), only)?, Instant::now());
        let ask =
            async { if *role == Role::Worker { call_tool(&llm).await } else { answer(&llm, *role).await } };
        let did = tokio::time::timeout(PATIENCE, ask).await.ok();
        let did = did.with_context(|| format!("no answer within {} s", PATIENCE.as_secs()))??;
        let spent = llm.tally().spent;
        let (seconds, tokens) = (started.elapsed().as_secs_f32(), spent.input + spent.output);
        Ok(format!("{did} as the {} ({seconds:.1} s, {tokens} tokens)", role.name()))
    }
}

fn one_word() -> Value {
    llm::object(json!({"word": {"type": "string"}}))
}

async fn call_tool(llm: &Llm) -> Result<&'static str> {
    let tool = Tool { name: "say".into(), description: "Says one word.".into(), parameters: one_word() };
    let call = Call {
        role: Role::Worker,
        task: None,
        system: "Answer in one word, by calling the tool `say`.",
        messages: &[Message::User("Ready?".to_owned())],
        tools: &[tool],
    };
    let said = |call: &llm::ToolCall| {
        call.name == "say"
            && serde_json::from_str(&call.arguments).is_ok_and(|given: Value| given["word"].is_string())
    };
    ensure!(llm.complete(&call).await?.calls.iter().any(said), "it answered without a usable tool call");
    Ok("calls a tool")
}

async fn answer(llm: &Llm, role: Role) -> Result<&'static str> {
    let system = r#"Answer in one word, as the JSON object {"word": "…"}."#;
    let question = Question { role, task: None, system, text: "Ready?".to_owned(), schema: one_word() };
    let has_word =
        |answer: Value| answer["word"].as_str().map(drop).ok_or_else(|| "it lacks `word`".to_owned());
    llm.judge(question, has_word).await?;
    Ok("answers in JSON")
}
