//! What people say during the campaign, and the repository that they say it of.

use std::time::Duration;

use super::dice::Dice;
use crate::support::repo::{CALC, CALC_TESTS, Repo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Chatter,
    /// Overheard, and real.
    Bug,
    /// Of a `Bug`, which it may overtake.
    Duplicate,
    /// Overheard; the worker runs the code, and gives up.
    FalseAlarm,
    /// Asked of Tomte, like the next two.
    Fix,
    /// The worker runs the code, and answers.
    Question,
    /// The router answers.
    Greeting,
}

/// In each hundred reports.
const MIX: [(Kind, usize); 7] = [
    (Kind::Chatter, 66),
    (Kind::Bug, 3),
    (Kind::Duplicate, 12),
    (Kind::FalseAlarm, 2),
    (Kind::Fix, 1),
    (Kind::Question, 6),
    (Kind::Greeting, 10),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    GitHub,
    Feishu,
    Web,
    Mail,
}

pub struct Report {
    pub number: usize,
    pub at: Duration,
    pub kind: Kind,
    pub source: Source,
    /// A made-up word, and the name of a module if it is about code.
    pub matter: String,
    pub dice: Dice,
}

pub fn draw(dice: &mut Dice, count: usize, over: Duration) -> Vec<Report> {
    let deck: Vec<Kind> = MIX.iter().flat_map(|&(kind, share)| vec![kind; share]).collect();
    let cards = dice.deal(&deck, count, over);
    let bugs: Vec<usize> = (0..count).filter(|&number| cards[number].1 == Kind::Bug).collect();
    let report = |(number, &(mut at, kind)): (usize, &(Duration, Kind))| {
        let mut about = number;
        if kind == Kind::Duplicate {
            let earlier = bugs.partition_point(|&bug| bug < number).max(1);
            about = bugs[earlier - 1 - dice.below(earlier.min(3))];
            // Some come at the very moment of the first report, so that routers race.
            if dice.below(4) == 0 {
                at = cards[about].0;
            }
        }
        let sources = [Source::GitHub, Source::Feishu, Source::Web, Source::Mail];
        let by_mail = matches!(kind, Kind::Chatter | Kind::Question | Kind::Greeting);
        let source = dice.pick(&sources[..if by_mail { 4 } else { 3 }]);
        Report { number, at, kind, source, matter: word(about), dice: dice.split() }
    };
    cards.iter().enumerate().map(report).collect()
}

/// No two are alike, and none is part of another.
fn word(number: usize) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnprtvw";
    let letter = |place: usize| char::from(LETTERS[(number >> (4 * place)) % 16]);
    format!("zu{}a{}o{}ix", letter(0), letter(1), letter(2))
}

/// The first such word in a text.
pub fn matter_in(text: &str) -> Option<&str> {
    let is_matter = |word: &&str| word.len() == 9 && word.starts_with("zu") && word.ends_with("ix");
    text.split(|letter: char| !letter.is_ascii_lowercase()).find(is_matter)
}

impl Report {
    pub fn is_request(&self) -> bool {
        matches!(self.kind, Kind::Fix | Kind::Question | Kind::Greeting)
    }

    /// In its text, and in no other.
    pub fn mark(&self) -> String {
        format!("[report {}]", self.number)
    }

    pub fn text(&self) -> String {
        let matter = &self.matter;
        let words = match self.kind {
            Kind::Chatter => format!("Shall we have lunch at {matter} today?"),
            Kind::Bug => format!("I see that {matter}.mean([1, 2]) gives 1 instead of 1.5."),
            Kind::Duplicate => format!("I too see that {matter}.mean([1, 2]) gives 1 instead of 1.5."),
            Kind::FalseAlarm => format!("I think that {matter}.double(21) gave me 43 once."),
            Kind::Fix => format!("Please fix {matter}.mean, which rounds down."),
            Kind::Question => format!("What does {matter}.double(21) return?"),
            Kind::Greeting => format!("Greetings from {matter}!"),
        };
        format!("{words} {}", self.mark())
    }
}

/// It has a module for each matter that is about code, all with the same bug.
pub fn project(reports: &[Report]) -> Repo {
    let about_code = reports.iter().filter(|report| !matches!(report.kind, Kind::Chatter | Kind::Greeting));
    let modules: Vec<String> = about_code.map(|report| format!("{}.py", report.matter)).collect();
    let mut files = vec![("calc.py", CALC), ("tests/test_calc.py", CALC_TESTS)];
    files.extend(modules.iter().map(|module| (module.as_str(), CALC)));
    Repo::new(&files)
}
