//! The second filter: one model call for a batch of overheard messages from one place.

use std::fmt::Write;

use llm::{Llm, Question, Role, object};
use protocol::secrets::mask;
use protocol::text::{clip, one_line};
use protocol::{Deliverable, Fate, Heard, Stage, Task, TaskId, Verdict};
use serde::Deserialize;
use serde_json::json;

use crate::{Mode, Policy, links, rule_filter};

pub const MOST_MESSAGES: usize = 50;
const MOST_BYTES: usize = 24_000;
const LONGEST_MESSAGE: usize = 4000;

/// Put to the model as one more policy, which costs fewer bytes than a field of its own.
const CLAIM: &str = "being-fixed";

pub struct Filter {
    policies: Vec<Policy>,
    /// The same for every call, so that the provider can cache it.
    system: String,
}

#[derive(Deserialize)]
struct Answer {
    matches: Vec<Match>,
    tasks: Option<Vec<Remark>>,
}

#[derive(Deserialize)]
struct Remark {
    task: String,
    messages: Vec<usize>,
    quote: String,
    #[serde(default)]
    stop: bool,
}

#[derive(Deserialize)]
struct Match {
    policy: String,
    messages: Vec<usize>,
    quote: String,
}

impl Filter {
    pub fn new(policies: &[Policy], repos: &[String]) -> Self {
        let listens = |policy: &&Policy| policy.mode != Mode::Off && policy.schedule.is_none();
        let policies: Vec<_> = policies.iter().filter(listens).cloned().collect();
        let mut system = include_str!("model_filter.md").to_owned();
        if !repos.is_empty() {
            write!(system, "\nThe team's projects: {}\n", repos.join(", ")).ok();
        }
        for policy in &policies {
            write!(system, "\nPolicy \"{}\": {}\n", policy.name, policy.when).ok();
        }
        write!(
            system,
            "\nPolicy \"{CLAIM}\": The sender says that they or a colleague are fixing a certain bug now.\n"
        )
        .ok();
        Self { policies, system }
    }

    /// How many of these events fit in one call.
    pub fn batch_size(events: &[Heard]) -> usize {
        let mut bytes = 0;
        let fits = |heard: &&Heard| {
            bytes += heard.event.text.len().min(LONGEST_MESSAGE);
            bytes <= MOST_BYTES
        };
        events.iter().take(MOST_MESSAGES).take_while(fits).count()
    }

    /// One fate for each event of `batch`. Fails only in an outage, when the batch should wait.
    ///
    /// What is said of an `open` task, or of a person's own fixing, goes to the router with the verdict that
    /// it would have if a member had said it.
    pub async fn judge(
        &self,
        llm: &Llm,
        context: &[Heard],
        open: &[Task],
        batch: &[Heard],
    ) -> Result<Vec<Fate>, llm::Error> {
        if self.policies.is_empty() {
            return Ok(vec![Fate::done(Verdict::Ignored, "no policy is on"); batch.len()]);
        }
        let (mut system, mut text) = (self.system.clone(), render(context, batch));
        if !open.is_empty() {
            text += "\nTomte's open tasks here:\n";
            text.extend(open.iter().map(|task| format!("{} {}\n", task.id, json!(task.title))));
            system += include_str!("model_filter_tasks.md");
        }
        let question =
            Question { role: Role::Filter, task: None, system: &system, text, schema: self.schema(open) };
        match llm.judge(question, |answer| self.fates(open, batch, answer)).await {
            Err(outage @ llm::Error::Outage { .. }) => Err(outage),
            Err(error) => Ok(vec![Fate::done(Verdict::Unavailable, error.to_string()); batch.len()]),
            fates => fates,
        }
    }

    fn schema(&self, open: &[Task]) -> serde_json::Value {
        let names: Vec<&str> = self
            .policies
            .iter()
            .map(|policy| &*policy.name)
            .filter(|name| *name != CLAIM)
            .chain([CLAIM])
            .collect();
        let (text, messages) =
            (json!({"type": "string"}), json!({"type": "array", "items": {"type": "integer"}}));
        let list = |fields| json!({"type": "array", "items": object(fields)});
        let policy = json!({"type": "string", "enum": names});
        let mut fields =
            json!({"matches": list(json!({"policy": policy, "messages": messages, "quote": text}))});
        if !open.is_empty() {
            fields["tasks"] =
                list(json!({"task": text, "messages": messages, "quote": text, "stop": {"type": "boolean"}}));
        }
        object(fields)
    }

    fn fates(&self, open: &[Task], batch: &[Heard], answer: Answer) -> Result<Vec<Fate>, String> {
        let is_claim = |found: &Match| found.policy == CLAIM && self.policy(CLAIM).is_none();
        let (claims, matches): (Vec<_>, Vec<_>) = answer.matches.into_iter().partition(is_claim);
        let mut fates = self.matched(batch, matches)?;
        for found in claims {
            let (_, said) = checked(batch, &found.messages, &found.quote)?;
            claim(&mut fates[said], None, &found.quote);
        }
        for remark in answer.tasks.unwrap_or_default() {
            let task = open.iter().find(|task| task.id.as_str() == remark.task);
            let task = &task.ok_or_else(|| format!("no task {:?} is listed", remark.task))?.id;
            let (indices, said) = checked(batch, &remark.messages, &remark.quote)?;
            if remark.stop {
                claim(&mut fates[said], Some(task), &remark.quote);
            }
            // What is also a report may be another bug, which is for the router to say.
            for index in indices {
                if !remark.stop && fates[index].stage != Stage::Router && !batch[index].event.bot {
                    fates[index] = Fate {
                        stage: Stage::Router,
                        reason: one_line(&remark.quote, 200),
                        ..Fate::delivered(task)
                    };
                }
            }
        }
        for (heard, fate) in batch.iter().zip(&mut fates) {
            let (fixed, policy) =
                (links::fixed_by(&heard.event), fate.policy.as_ref().and_then(|name| self.policy(name)));
            if !fixed.is_empty() && policy.is_none_or(|policy| policy.delivers == Deliverable::Change) {
                *fate = Fate {
                    stage: Stage::Router,
                    ..Fate::done(Verdict::Claimed, format!("fixes {}", fixed.join(", ")))
                };
            }
        }
        Ok(fates)
    }

    fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.iter().find(|policy| policy.name == name)
    }

    fn matched(&self, batch: &[Heard], matches: Vec<Match>) -> Result<Vec<Fate>, String> {
        let mut fates = vec![Fate::done(Verdict::Ignored, "no policy matched"); batch.len()];
        for found in matches {
            let policy =
                self.policy(&found.policy).ok_or_else(|| format!("there is no policy {:?}", found.policy))?;
            let (mut indices, _) = checked(batch, &found.messages, &found.quote)?;
            indices.retain(|&index| rule_filter::listens(policy, &batch[index].event));
            for &index in &indices {
                // Outside a chat, a report stays within its thread; the router tells whether two threads hold one bug.
                let first = indices
                    .iter()
                    .map(|&other| &batch[other])
                    .find(|other| other.event.flat || other.event.thread == batch[index].event.thread);
                let acts = policy.mode != Mode::Observe;
                if fates[index].stage != Stage::Router {
                    fates[index] = Fate {
                        stage: if acts { Stage::Router } else { Stage::Done },
                        verdict: (!acts).then_some(Verdict::Observed),
                        reason: one_line(&found.quote, 200),
                        policy: Some(policy.name.clone()),
                        task: None,
                        report: first.map(|first| first.seq),
                    };
                }
            }
        }
        Ok(fates)
    }
}

/// It keeps a policy that acts, in case the router finds that a stranger said it.
fn claim(fate: &mut Fate, task: Option<&TaskId>, quote: &str) {
    let policy = fate.policy.take().filter(|_| fate.stage == Stage::Router);
    *fate = Fate {
        stage: Stage::Router,
        policy,
        task: task.cloned(),
        ..Fate::done(Verdict::Claimed, one_line(quote, 200))
    };
}

/// The messages as indices into `batch`, and the first that holds the quote, if they exist and one does.
fn checked(batch: &[Heard], messages: &[usize], quote: &str) -> Result<(Vec<usize>, usize), String> {
    let index = |&number: &usize| {
        number
            .checked_sub(1)
            .filter(|&index| index < batch.len())
            .ok_or(format!("there is no message {number}"))
    };
    let mut indices = messages.iter().map(index).collect::<Result<Vec<_>, _>>()?;
    indices.sort_unstable();
    let bare = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let words = bare(quote);
    let said = indices
        .iter()
        .copied()
        .find(|&index| !words.is_empty() && bare(&mask(&batch[index].event.text)).contains(&words));
    Ok((indices, said.ok_or_else(|| format!("the quote {quote:?} is not in messages {messages:?}"))?))
}

/// Text is written as a JSON string, so that no message can pose as another.
fn render(context: &[Heard], batch: &[Heard]) -> String {
    let quoted = |text: &str, most| json!(clip(&mask(text), most));
    let mut text = String::new();
    if let Some(first) = batch.first() {
        writeln!(text, "Heard in {} {}:", first.event.source, quoted(&first.event.place, 200)).ok();
    }
    // A message that became several tasks is stored once for each.
    let once = context
        .chunk_by(|a, b| a.event.id == b.event.id && a.event.text == b.event.text)
        .map(|copies| &copies[0]);
    for heard in once.filter(|heard| !heard.event.text.is_empty()) {
        writeln!(text, "- {}: {}", one_line(&heard.event.author, 40), quoted(&heard.event.text, 300)).ok();
    }
    let mut thread = None;
    for (number, Heard { event, .. }) in (1..).zip(batch) {
        if !event.flat && thread.replace(&event.thread) != Some(&event.thread) {
            let opening =
                event.opening.as_ref().map(|opening| format!(", which began {}", quoted(&opening.text, 400)));
            writeln!(text, "In {}{}", one_line(&event.thread, 200), opening.unwrap_or_default()).ok();
        }
        writeln!(text, "{number} {}: {}", one_line(&event.author, 40), quoted(&event.text, LONGEST_MESSAGE))
            .ok();
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use protocol::Event;

    use super::*;

    fn batch(texts: &[&str]) -> Vec<Heard> {
        let event = |text: &str| Event { text: text.into(), flat: true, ..Event::default() };
        (10..).zip(texts).map(|(seq, text)| Heard { seq, event: event(text), ..Heard::default() }).collect()
    }

    fn check(mode: &str, messages: &[usize], quote: &str) -> Result<Vec<String>, String> {
        let policy = Policy::parse("p", &format!("---\nmode: {mode}\n---\n## When\na\n## Do\nb")).unwrap();
        let found = Match { policy: "p".into(), messages: messages.to_vec(), quote: quote.into() };
        let fates = Filter::new(&[policy], &[]).fates(
            &[],
            &batch(&["lunch?", "Export\ncrashes", "only on Safari"]),
            Answer { matches: vec![found], tasks: None },
        )?;
        Ok(fates
            .iter()
            .map(|fate| {
                fate.verdict
                    .map_or_else(|| format!("report {}", fate.report.unwrap()), |verdict| verdict.to_string())
            })
            .collect())
    }

    #[test]
    fn a_report_spread_over_messages_is_one_report() {
        assert_eq!(check("act", &[3, 2], "export crashes").unwrap(), ["ignored", "report 11", "report 11"]);
    }

    #[test]
    fn an_observing_policy_routes_nothing() {
        assert_eq!(check("observe", &[2], "crashes").unwrap(), ["ignored", "observed", "ignored"]);
    }

    #[test]
    fn invented_quotes_and_messages_are_objected_to() {
        assert_eq!(
            check("act", &[1], "crashes").unwrap_err(),
            "the quote \"crashes\" is not in messages [1]"
        );
        assert_eq!(check("act", &[1], "…").unwrap_err(), "the quote \"…\" is not in messages [1]");
        assert_eq!(check("act", &[0], "lunch").unwrap_err(), "there is no message 0");
        assert_eq!(check("act", &[4], "lunch").unwrap_err(), "there is no message 4");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_message_is_always_one_line(text in "(.|\n|\r){0,80}") {
            prop_assert_eq!(render(&[], &batch(&[&text, &text])).lines().count(), 3);
        }
    }
}
