//! A plan as a model or a person writes it, and the files in `plans_dir`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use protocol::Time;
use protocol::plan::{Awaited, Does, End, NAMING, Plan, Polled, Span, State, Until, When, is_name};
use protocol::text::one_line;
use serde::Deserialize;
use serde_saphyr::Spanned;

const LARGEST: usize = 16 << 10;
const MOST_STATES: usize = 30;
const MOST_TASKS: usize = 10;
const LONGEST_WAIT: Span = Span(Duration::from_secs(60 * 86_400));
const SHORTEST_INTERVAL: Span = Span(Duration::from_secs(60));
const USUAL_INTERVAL: Span = Span(Duration::from_secs(600));
const MOST_ROUNDS: u64 = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPlan {
    #[serde(default)]
    about: String,
    #[serde(default)]
    public: bool,
    states: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Spanned<String>,
    agent: Option<String>,
    script: Option<String>,
    poll: Option<Polled>,
    timer: Option<String>,
    wait: Option<Awaited>,
    end: Option<End>,
    until: Option<Until>,
    every: Option<String>,
    within: Option<String>,
    next: Option<Vec<String>>,
}

pub fn parse(text: &str, now: Time) -> Result<Plan> {
    ensure!(text.len() <= LARGEST, "a plan may have up to 16 KiB");
    let written: Option<WrittenPlan> = serde_saphyr::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| policies::on_one_line(&error))?;
    let WrittenPlan { about, public, states: written } =
        written.context("it is empty; a plan needs `states`")?;
    ensure!(written.len() <= MOST_STATES, "a plan may have up to {MOST_STATES} states");
    let names: Vec<String> = written.iter().map(|state| state.name.value.clone()).collect();
    let mut states = Vec::new();
    for (index, one) in written.into_iter().enumerate() {
        let place = format!("line {}: state {:?}", one.name.referenced.line(), one_line(&names[index], 50));
        ensure!(!names[..index].contains(&names[index]), "{place}: an earlier state has this name");
        states.push(one.check(&names, now).context(place)?);
    }
    ensure!(
        states.iter().any(|state| matches!(state.does, Does::End(_))),
        "a plan needs a state with `end`: completed, cancelled or failed"
    );
    Ok(Plan { about: one_line(&about, 200), public, states })
}

impl Written {
    fn check(mut self, names: &[String], now: Time) -> Result<State> {
        ensure!(is_name(&self.name.value), NAMING);
        let does = self.take_kind(now)?;
        ensure!(self.until.is_none(), "`until` is for a poll of a script or of CI");
        ensure!(self.every.is_none(), "`every` is for a poll");
        ensure!(self.within.is_none(), "`within` is for a poll or a wait");
        let mut next = self.next.unwrap_or_default();
        next.dedup();
        if let Some(unknown) = next.iter().find(|name| !names.contains(name)) {
            bail!("`next` names {:?}, which is no state", one_line(unknown, 50));
        }
        match does {
            Does::End(_) => ensure!(next.is_empty(), "nothing comes after an end"),
            _ => ensure!(!next.is_empty(), "it needs `next`, a list of the states that may follow"),
        }
        Ok(State { name: self.name.value, does, next })
    }

    /// Leaves the keys that this kind has no use for.
    fn take_kind(&mut self, now: Time) -> Result<Does> {
        let kinds = (
            self.agent.take(),
            self.script.take(),
            self.poll.take(),
            self.timer.take(),
            self.wait.take(),
            self.end,
        );
        Ok(match kinds {
            (Some(instructions), None, None, None, None, None) => Does::Agent(filled("agent", instructions)?),
            (None, Some(command), None, None, None, None) => Does::Script(filled("script", command)?),
            (None, None, Some(of), None, None, None) => self.take_poll(of)?,
            (None, None, None, Some(when), None, None) => Does::Timer(timer(&when, now)?),
            (None, None, None, None, Some(on), None) => {
                match &on {
                    Awaited::Signal(name) => ensure!(is_name(name), "`signal`: {NAMING}"),
                    Awaited::Tasks(ids) => {
                        ensure!((1..=MOST_TASKS).contains(&ids.len()), "`tasks` needs 1 to {MOST_TASKS} ids")
                    }
                    Awaited::Reply => {}
                }
                Does::Wait { on, within: self.take_within()? }
            }
            (None, None, None, None, None, Some(end)) => Does::End(end),
            _ => bail!("it needs exactly one of `agent`, `script`, `poll`, `timer`, `wait` and `end`"),
        })
    }

    fn take_poll(&mut self, of: Polled) -> Result<Does> {
        let (Polled::Script(what) | Polled::Ci(what) | Polled::Thread(what)) = &of;
        ensure!(!what.trim().is_empty(), "`poll` is empty; a `#` needs quotes, as in {{ci: \"#7\"}}");
        let until = if matches!(of, Polled::Thread(_)) { None } else { self.until.take() };
        let every = self.every.take().map_or(Ok(USUAL_INTERVAL), |every| span("every", &every))?;
        let within = self.take_within()?;
        ensure!(every.0 >= SHORTEST_INTERVAL.0, "`every` must be at least {SHORTEST_INTERVAL}");
        ensure!(
            within.0.as_secs() / every.0.as_secs() <= MOST_ROUNDS,
            "every {every} within {within} is over {MOST_ROUNDS} rounds; make `every` longer"
        );
        Ok(Does::Poll { of, until: until.unwrap_or_default(), every, within })
    }

    fn take_within(&mut self) -> Result<Span> {
        span(
            "within",
            &self.within.take().context("it needs `within`, such as 14d, since every wait expires")?,
        )
    }
}

fn filled(key: &str, text: String) -> Result<String> {
    ensure!(!text.trim().is_empty(), "`{key}` is empty");
    Ok(text.trim().to_owned())
}

fn span(key: &str, text: &str) -> Result<Span> {
    let span = humantime::parse_duration(text.trim())
        .map_err(|_| anyhow!("`{key}` must be a period such as 90m, 12h or 14d"))?;
    ensure!(
        !span.is_zero() && span <= LONGEST_WAIT.0,
        "`{key}` must be more than nothing, and at most {LONGEST_WAIT}"
    );
    Ok(Span(span))
}

fn timer(text: &str, now: Time) -> Result<When> {
    if !text.contains(['-', ':']) {
        return span("timer", text).map(When::After);
    }
    let time: Time = serde_json::from_value(text.trim().into()).map_err(|_| {
        anyhow!("`timer` must be a period, or a time with its offset such as 2027-03-01T09:00:00+08:00")
    })?;
    ensure!(time.since(now) <= LONGEST_WAIT.0, "`timer` must be at most {LONGEST_WAIT} away");
    Ok(When::At(time))
}

/// A plan's file at one moment.
pub struct Saved {
    pub name: String,
    /// Its text and its plan, or what is wrong with it.
    pub read: Result<(String, Plan)>,
}

impl Saved {
    pub fn read(path: &Path, now: Time) -> Self {
        let policies::folder::File { name, text, .. } = policies::folder::File::read(path);
        let read = || {
            ensure!(path.metadata()?.len() <= LARGEST as u64, "a plan may have up to 16 KiB");
            let text = text.map_err(anyhow::Error::msg)?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            parse(&text, now).map(|plan| (text, plan))
        };
        Self { name, read: read().with_context(|| path.display().to_string()) }
    }

    /// Every `.yaml` and `.yml` file in `dir`, by name.
    pub fn all(dir: &Path, now: Time) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in dir.read_dir().with_context(|| format!("cannot read plans_dir {}", dir.display()))? {
            let path = entry?.path();
            let is_yaml = path
                .extension()
                .is_some_and(|end| ["yaml", "yml"].iter().any(|yaml| end.eq_ignore_ascii_case(yaml)));
            if is_yaml && !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.') {
                all.push(Self::read(&path, now));
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// 2027-01-01.
    const NOW: Time = Time(1_798_761_600_000);

    fn check(state: &str) -> String {
        let text = format!("states:\n  - {{name: done, end: completed}}\n  - {{{state}}}\n");
        parse(&text, NOW).map_or_else(|error| format!("{error:#}"), |_| "fine".to_owned())
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (state, fault) in [
            ("name: done, end: failed", "an earlier state has this name"),
            ("name: a b, end: failed", "a name has 1 to 40"),
            ("name: a, next: [done]", "exactly one of"),
            ("name: a, agent: x, script: y, next: [done]", "exactly one of"),
            ("name: a, agent: x", "it needs `next`"),
            ("name: a, agent: x, next: [b]", "`next` names \"b\""),
            ("name: a, agent: x, next: done", "expected a list"),
            ("name: a, agent: x, within: 1d, next: [done]", "`within` is for"),
            ("name: a, end: failed, next: [done]", "nothing comes after"),
            ("name: a, wait: reply, next: [done]", "every wait expires"),
            ("name: a, wait: reply, within: 61d, next: [done]", "at most 60d"),
            ("name: a, wait: reply, within: soon, next: [done]", "must be a period"),
            ("name: a, wait: {tasks: []}, within: 1d, next: [done]", "1 to 10 ids"),
            ("name: a, timer: 2027-06-01T00:00:00Z, next: [done]", "at most 60d away"),
            ("name: a, timer: 2027-01-05 09:00, next: [done]", "with its offset"),
            ("name: a, poll: {ci: main}, every: 5s, within: 1h, next: [done]", "at least 1m"),
            ("name: a, poll: {ci: main}, every: 1m, within: 14d, next: [done]", "over 5000 rounds"),
            ("name: a, agent: x, nxet: [done]", "nxet"),
        ] {
            let said = check(state);
            assert!(said.starts_with("line 3: ") && said.contains(fault), "{state}: {said}");
        }
        assert_eq!(
            check("name: 等待, wait: {tasks: [0123456789, 12345678e9]}, within: 60d, next: [done]"),
            "fine"
        );
        assert_eq!(check("name: a, timer: 2027-01-05T09:00:00+08:00, next: [a]"), "fine");
    }

    #[test]
    fn the_manuals_example_is_a_plan() {
        let example = include_str!("manual.md").split("```").nth(1).unwrap();
        assert_eq!(parse(example, NOW).unwrap().states.len(), 9);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_plan_is_refused_or_sound(at in 0usize..700, cut in 0usize..12, put in "[ :{}\\[\\],#&*\n0-9a-z等-]{0,3}") {
            let mut text = include_str!("manual.md").split("```").nth(1).unwrap().to_owned();
            text.replace_range(at.min(text.len())..(at + cut).min(text.len()), &put);
            for plan in parse(&text, NOW).iter() {
                for state in &plan.states {
                    prop_assert!(state.next.iter().all(|name| plan.state(name).is_some()));
                    prop_assert!(state.does.deadline(NOW).is_none_or(|end| end <= NOW + LONGEST_WAIT.0));
                }
            }
        }
    }
}
