//! The first filter: rules alone, at no cost.

use protocol::Event;

use crate::{Mode, Policy};

/// The rule that drops an event which no task follows, if there is one.
pub fn dropping_rule(policies: &[Policy], event: &Event) -> Option<String> {
    if event.text.trim().is_empty() && event.attachments.is_empty() {
        return Some("empty".to_owned());
    }
    if event.addressed {
        return None;
    }
    let rules =
        policies.iter().map(|policy| Some(format!("{}: {}", policy.name, excluding_rule(policy, event)?)));
    let rules: Vec<String> = rules.collect::<Option<_>>()?;
    Some(if rules.is_empty() { "no policy".to_owned() } else { rules.join(", ") })
}

pub fn listens(policy: &Policy, event: &Event) -> bool {
    excluding_rule(policy, event).is_none()
}

fn excluding_rule(policy: &Policy, event: &Event) -> Option<&'static str> {
    if policy.mode == Mode::Off {
        Some("mode")
    } else if policy.sources.as_ref().is_some_and(|sources| !sources.contains(&event.source)) {
        Some("sources")
    } else if policy
        .places
        .as_ref()
        .is_some_and(|places| !places.iter().any(|place| place.eq_ignore_ascii_case(&event.place)))
    {
        Some("places")
    } else if event.bot && !policy.bots {
        Some("bots")
    } else {
        None
    }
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
        assert_eq!(check(&[], &event).unwrap(), "no policy");
    }

    #[test]
    fn no_rule_drops_what_is_addressed_to_tomte() {
        assert_eq!(
            check(&["mode: off"], &Event { text: "hi".into(), addressed: true, ..Event::default() }),
            None
        );
    }
}
