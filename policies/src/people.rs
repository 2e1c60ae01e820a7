//! `[[people]]`: members by name, some of whom may approve.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use protocol::Person;

const SOURCES: [&str; 4] = ["github", "feishu", "mail", "web"];

pub fn check(people: &[Person]) -> Result<()> {
    let (mut names, mut accounts) = (HashSet::new(), HashSet::new());
    for Person { name, accounts: own, .. } in people {
        ensure!(!name.trim().is_empty(), "a person's name is empty");
        ensure!(names.insert(name), "two people are named {name}");
        for account in own {
            let valid = account.split_once(':').is_some_and(|(source, author)| {
                SOURCES.contains(&source) && !author.is_empty() && !author.starts_with(['@', ' '])
            });
            ensure!(valid, "{name}'s account {account:?} must be one of {SOURCES:?}, a colon and the author");
            ensure!(accounts.insert(account.to_lowercase()), "the account {account} is listed twice");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(people: &[(&str, &str)]) -> Option<String> {
        let person = |&(name, account): &(&str, &str)| Person {
            name: name.into(),
            approver: false,
            accounts: vec![account.into()],
        };
        check(&people.iter().map(person).collect::<Vec<_>>()).err().map(|error| error.to_string())
    }

    #[test]
    fn an_account_names_its_source_and_has_one_owner() {
        assert_eq!(fault(&[("a", "github:a"), ("b", "mail:b@example.com")]), None);
        assert_eq!(
            fault(&[("a", "github:a"), ("b", "github:A")]).unwrap(),
            "the account github:A is listed twice"
        );
        assert!(fault(&[("a", "a")]).is_some() && fault(&[("a", "github:@a")]).is_some());
    }
}
