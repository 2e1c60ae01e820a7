//! The first filter: rules alone, at no cost.

use protocol::Event;

use crate::rules::{Name, Rules};
use crate::{Mode, Policy};

/// The rule that drops an event which no task follows, if there is one.
pub fn dropping_rule(policies: &[Policy], event: &Event) -> Option<String> {
    dropping_rule_so_far(policies, event, true)
}

/// Unless its text is `whole`, a pattern that is wanted may yet turn up in a log or a picture.
pub fn dropping_rule_so_far(policies: &[Policy], event: &Event, whole: bool) -> Option<String> {
    if event.text.trim().is_empty() && event.attachments.is_empty() {
        return Some("empty".to_owned());
    }
    if event.addressed {
        return None;
    }
    let listening = policies.iter().filter(|policy| policy.schedule.is_none());
    let rules = listening.map(|policy| Some((&policy.name, first_against(policy, event, whole)?)));
    let rules: Vec<_> = rules.collect::<Option<_>>()?;
    let rules: Vec<_> = rules.iter().map(|(policy, rule)| format!("{policy}: {rule}")).collect();
    Some(if rules.is_empty() { "no policy".to_owned() } else { rules.join(", ") })
}

pub fn listens(policy: &Policy, event: &Event) -> bool {
    excluding_rule(policy, event).is_none()
}

pub fn excluding_rule(policy: &Policy, event: &Event) -> Option<&'static str> {
    first_against(policy, event, true)
}

/// The cheap rules come first.
fn first_against(policy: &Policy, event: &Event, whole: bool) -> Option<&'static str> {
    if policy.mode == Mode::Off {
        return Some("mode");
    } else if policy.schedule.is_some() {
        return Some("schedule");
    } else if event.bot && !policy.bots {
        return Some("bots");
    } else if event.added_label.as_ref().is_some_and(|added| any_is(&policy.only.labels, added) != Some(true))
    {
        return Some("labels");
    }
    RULES.into_iter().find_map(|(only, except, fits)| {
        if (whole || only != "patterns") && fits(&policy.only, event) == Some(false) {
            Some(only)
        } else {
            (fits(&policy.except, event) == Some(true)).then_some(except)
        }
    })
}

/// Whether the event fits the rule; nothing, if the rule is left out.
type Fits = fn(&Rules, &Event) -> Option<bool>;

const RULES: [(&str, &str, Fits); 5] = [
    ("sources", "except.sources", |rules, event| Some(rules.sources.as_ref()?.contains(&event.source))),
    ("places", "except.places", |rules, event| any_is(&rules.places, &event.place)),
    ("senders", "except.senders", |rules, event| any_is(&rules.senders, &event.author)),
    ("labels", "except.labels", |rules, event| {
        Some(rules.labels.as_ref()?.iter().any(|name| event.labels.iter().any(|label| name.matches(label))))
    }),
    ("patterns", "except.patterns", |rules, event| {
        Some(rules.patterns.as_ref()?.iter().any(|pattern| pattern.matches(&event.text)))
    }),
];

fn any_is(names: &Option<Vec<Name>>, name: &str) -> Option<bool> {
    Some(names.as_ref()?.iter().any(|one| one.matches(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rules: &[&str], event: &Event) -> Option<String> {
        let policy =
            |rules: &&str| Policy::parse("p", &format!("---\n{rules}\n---\n## When\na\n## Do\nb")).unwrap();
        dropping_rule(&rules.iter().map(policy).collect::<Vec<_>>(), event)
    }

    #[test]
    fn an_event_is_dropped_only_if_no_policy_listens() {
        let event = Event { text: "hi".into(), place: "general".into(), bot: true, ..Event::default() };
        assert_eq!(check(&[""], &event), None);
        assert_eq!(check(&["sources: [github]", "places: [General]"], &event), None);
        assert_eq!(check(&["sources: [github]", "bots: false"], &event).unwrap(), "p: sources, p: bots");
        assert_eq!(check(&["places: [dev]", "mode: off"], &event).unwrap(), "p: places, p: mode");
        assert_eq!(check(&["schedule: '@daily'"], &event).unwrap(), "no policy");
        assert_eq!(check(&[], &event).unwrap(), "no policy");
    }

    #[test]
    fn every_rule_can_include_and_exclude() {
        let event = Event {
            text: "导出 Crashes".into(),
            place: "acme/shop".into(),
            author: "Renovate[bot]".into(),
            labels: vec!["ui".into(), "Bug".into()],
            ..Event::default()
        };
        for (rule, fits, other) in [
            ("sources", "web", "mail"),
            ("places", "acme/*", "acme"),
            ("senders", "*[bot]", "renovate"),
            ("labels", "bug", "bugs"),
            ("patterns", "导出.*crash", "^crash"),
        ] {
            let check = |rules: String| check(&[&rules], &event);
            assert_eq!(
                check(format!("{rule}: ['{other}', '{fits}']\nexcept: {{{rule}: ['{other}']}}")),
                None
            );
            assert_eq!(check(format!("{rule}: ['{other}']")), Some(format!("p: {rule}")));
            assert_eq!(check(format!("except: {{{rule}: ['{fits}']}}")), Some(format!("p: except.{rule}")));
        }
    }

    #[test]
    fn an_added_label_is_only_for_a_policy_that_wants_it() {
        let labels = vec!["bug".into(), "ui".into()];
        let event = Event { text: "hi".into(), labels, added_label: Some("ui".into()), ..Event::default() };
        assert_eq!(check(&["", "labels: [bug]"], &event).unwrap(), "p: labels, p: labels");
        assert_eq!(check(&["labels: [UI]"], &event), None);
    }

    #[test]
    fn no_rule_drops_what_is_addressed_to_tomte() {
        assert_eq!(
            check(&["mode: off"], &Event { text: "hi".into(), addressed: true, ..Event::default() }),
            None
        );
    }
}
