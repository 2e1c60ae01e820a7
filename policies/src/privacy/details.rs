//! Who someone is and how to reach them, as a private thread gives it away.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::words::Words;
use super::{Kind, Read, regex};

/// They name nobody in particular.
const ROLES: &str = "admin administrator all anonymous api app author bot ci client customer dev developer error everyone \
    guest he hello here id info it mail maintainer me member none noreply operator ops owner python qa reporter root \
    server service she someone support system team test tester that the there they this tomte user we web who you \
    我们 你们 他们 大家 有人 我们的 这边 一直 已经 刚才 今天 昨天 很多 所有人 测试 管理员 用户 客户";
const MOST_WORDS: usize = 24;
/// The end of a phone number, which is the same with or without the country's code.
const PHONE_DIGITS: usize = 9;
/// A name this short may be a variable too, like `max` or `mark`.
const SHORT_NAME: usize = 5;

/// In each pattern, the group that matches is the detail. `NAME` is up to three capitalised words.
const PATTERNS: [(Kind, &str); 5] = [
    (Kind::Mail, r"([A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})"),
    (
        Kind::Phone,
        r"(\+[1-9][0-9 ()-]{8,16}[0-9])\b|\b(1[3-9][0-9][ -]?[0-9]{4}[ -]?[0-9]{4}|0[0-9]{2,4}[ -][0-9]{3,4}[ -]?[0-9]{3,4}|[2-9][0-9]{2}\)?[ .-][0-9]{3}[.-][0-9]{4})\b",
    ),
    (
        Kind::Number,
        r"\b([1-9][0-9]{5}(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]{4}[0-9Xx]|[3-6][0-9]{3}(?:[ -]?[0-9]{4}){3}|[0-9]{3}-[0-9]{2}-[0-9]{4})\b",
    ),
    (
        Kind::Address,
        r"\b([0-9]+ NAME (?:Street|St|Road|Rd|Avenue|Ave|Lane|Drive)|[a-z0-9.-]+\.(?:internal|corp|intranet|lan))\b|([一-鿿]{2}[路街道巷] ?[0-9]+ ?号)",
    ),
    (
        Kind::Name,
        concat!(
            r"(?m)(?:^|[ (，：])@([A-Z][a-z]+(?: [A-Z][a-z]+)?|[一-鿿]{2,3})",
            r"|\b(?:(?i:customer|client|tenant|colleague|dear|regards|reported by|from:)|Mrs?\.?|Ms\.?|Dr\.?)[,: \r\n]+(NAME)",
            r#"|\b(NAME)(?:"? <[^ <>]+@|,? (?:says|said|reported|complained|wrote|called|Inc|Ltd|LLC|GmbH)\b| ?(?:说|反馈|那边))"#,
            r"|(?:客户|同事|联系人|姓名)[：: ]*(?:(NAME)|([一-鿿]{2,6}?)(?:说|反馈|反映|投诉|那边|的|[，。, （]|$))",
            r"|([王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹](?:总|[一-鿿]{0,2}(?:经理|老师|先生|女士)))",
            r"|([一-鿿]{2}(?:科技|集团|银行|有限公司))",
        ),
    ),
];

/// By their bare words.
pub struct Details(HashMap<String, Kind>);

impl Details {
    /// A link counts only in `prose`, since a bug's input may well be one.
    pub fn of(read: &Read, prose: &[String]) -> Self {
        static COMPILED: LazyLock<[(Kind, Regex); 5]> = LazyLock::new(|| {
            // To a Unicode boundary, a Chinese character and the digit after it are one word.
            let name = "[A-Z][A-Za-z]+(?: [A-Z][A-Za-z]+){0,2}";
            PATTERNS.map(|(kind, pattern)| {
                (kind, regex(&pattern.replace("NAME", name).replace(r"\b", r"(?-u:\b)")))
            })
        });
        static LINK: LazyLock<Regex> =
            LazyLock::new(|| regex(r"https?://([A-Za-z0-9.-]+/[A-Za-z0-9/_.-]{8,})"));
        let mut details = Self(HashMap::new());
        for author in &read.authors {
            details.add(Kind::Name, author);
            details.add(Kind::Name, author.split('@').next().unwrap_or_default());
        }
        for (kind, pattern) in COMPILED.iter() {
            details.add_matches(*kind, pattern, &read.texts);
            details.add_matches(*kind, pattern, &read.authors);
        }
        details.add_matches(Kind::Address, &LINK, prose);
        details
    }

    pub fn without_those_in(mut self, known: &Words<'_>) -> Self {
        for (_, words) in self.find(known) {
            let bare = known.bare(words);
            self.0.remove(bare).or_else(|| self.0.remove(phone_end(bare)));
        }
        self
    }

    /// Which words are which detail.
    pub fn find(&self, words: &Words<'_>) -> Vec<(Kind, Range<usize>)> {
        let longest = self.0.keys().map(String::len).max().unwrap_or(0) + PHONE_DIGITS;
        let runs = (0..words.count()).flat_map(|start| {
            let ends = start + 1..=words.count().min(start + MOST_WORDS);
            ends.map(move |end| start..end).take_while(|run| words.bare(run.clone()).len() <= longest)
        });
        let detail = |run: Range<usize>| {
            let bare = words.bare(run.clone());
            let phone = || self.0.get(phone_end(bare)).filter(|kind| **kind == Kind::Phone);
            let kind = *self.0.get(bare).or_else(phone)?;
            (kind != Kind::Name || reads_as_name(words, &run)).then_some((kind, run))
        };
        runs.filter_map(detail).collect()
    }

    fn add_matches(&mut self, kind: Kind, pattern: &Regex, texts: &[String]) {
        for groups in texts.iter().flat_map(|text| pattern.captures_iter(text)) {
            groups.iter().skip(1).flatten().for_each(|group| self.add(kind, group.as_str()));
        }
    }

    fn add(&mut self, kind: Kind, detail: &str) {
        let bare = Words::of(detail).all();
        let is_role = |word: &str| ROLES.split(' ').any(|role| role.eq_ignore_ascii_case(word));
        let is_example = ["@example.", ".example.", "@localhost"].iter().any(|host| detail.contains(host))
            || detail.starts_with("example.");
        if bare.len() < 3 || bare.chars().count() < 2 || is_role(&bare) || is_example {
            return;
        }
        self.0.insert(if kind == Kind::Phone { phone_end(&bare) } else { &bare }.to_owned(), kind);
        // "Ask Alice Wong" is no less a leak without its first word.
        if let Some((_, rest)) =
            detail.split_once(' ').filter(|(_, rest)| kind == Kind::Name && rest.contains(' '))
        {
            self.add(kind, rest);
        }
    }
}

fn phone_end(bare: &str) -> &str {
    let is_number = bare.bytes().all(|byte| byte.is_ascii_digit());
    if is_number { &bare[bare.len().saturating_sub(PHONE_DIGITS)..] } else { bare }
}

fn reads_as_name(words: &Words<'_>, run: &Range<usize>) -> bool {
    let (lead, rest) = words.text.split_at(words.places[run.start].start);
    words.bare(run.clone()).len() > SHORT_NAME
        || !rest.starts_with(|c: char| c.is_ascii_lowercase())
        || ["@", "by ", "by_", "per ", "thanks "].iter().any(|cue| lead.ends_with(cue))
}
