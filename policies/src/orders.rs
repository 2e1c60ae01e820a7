//! Words that Tomte obeys without a model, so that no model can be talked into them.

use protocol::text::Language;
use protocol::{Approval, Event, Ruling};

use crate::briefing::{Switch, Switched};

pub const CODE_LENGTH: usize = 10;

#[derive(Debug, PartialEq)]
pub enum Order {
    /// The task that follows the thread.
    Stop,
    Rule(Ruling, String),
    /// An account asks for its pairing code.
    Introduce,
    /// A known person claims the account that was given this code.
    Pair(String),
    Briefing(Switch),
}

impl Order {
    /// `followed` if an open task follows its thread.
    pub fn of(event: &Event, followed: bool) -> Option<Self> {
        if event.bot || event.silent || event.signal.is_some() || event.text.len() > 2000 {
            return None;
        }
        // A mail's signature may follow. Anything else might take the first line back.
        let text = match event.source {
            protocol::Source::Mail => event.text.trim().lines().next()?,
            _ => event.text.as_str(),
        };
        let mut words = text
            .split_whitespace()
            .skip_while(|word| word.starts_with('@'))
            .map(|word| word.trim_matches(|c: char| "`.,!。，！/".contains(c)).to_lowercase());
        if let Some(switch) = Switch::of(&words.clone().collect::<Vec<_>>()).filter(|_| event.addressed) {
            return Some(Self::Briefing(switch));
        }
        let (verb, object, None) = (words.next()?, words.next(), words.next()) else { return None };
        let hex =
            |word: &String, length| word.len() == length && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        match (verb.as_str(), object) {
            ("stop" | "停" | "停止" | "停下" | "别修了", None) if followed => Some(Self::Stop),
            ("pair" | "配对", None) if event.addressed => Some(Self::Introduce),
            ("pair" | "配对", Some(code)) if hex(&code, CODE_LENGTH) => Some(Self::Pair(code)),
            (verb, Some(hash)) if hex(&hash, Approval::HASH_LENGTH) => match verb {
                "approve" | "批准" => Some(Self::Rule(Ruling::Approved, hash)),
                "deny" | "拒绝" => Some(Self::Rule(Ruling::Denied, hash)),
                _ => None,
            },
            _ => None,
        }
    }
}

/// What Tomte says to an order.
#[derive(Debug)]
pub enum Reply<'a> {
    Ruled(Ruling),
    ApproversOnly,
    Stale,
    Code(&'a str),
    Known,
    Paired(&'a str),
    NotPaired,
    Briefing(Switched),
}

impl Reply<'_> {
    pub fn text(&self, language: Language) -> String {
        let (english, chinese, detail) = match *self {
            Self::Briefing(ref switched) => return switched.text(language),
            Self::Ruled(Ruling::Approved) => ("Approved.", "已批准。", ""),
            Self::Ruled(_) => ("Denied.", "已拒绝。", ""),
            Self::ApproversOnly => ("Only an approver can decide that.", "只有审批人才能决定。", ""),
            Self::Stale => (
                "Nothing with that hash waits: it was decided, changed or expired.",
                "没有对应的待审批项：它已被处理、已变更或已过期。",
                "",
            ),
            Self::Code(code) => (
                "Within an hour, send me `pair {}` from an account that I know as yours, or have the operator run `tomte people pair {} NAME`.",
                "请在一小时内用我已认识的你的账号发送 `pair {}`，或请管理员运行 `tomte people pair {} 名字`。",
                code,
            ),
            Self::Known => ("I know this account already.", "我已经认识这个账号了。", ""),
            Self::Paired(account) => ("The account {} now counts as yours.", "账号 {} 已关联到你。", account),
            Self::NotPaired => (
                "Not paired: the code is wrong or expired, or I do not know this account.",
                "配对失败：配对码有误或已过期，或者我不认识这个账号。",
                "",
            ),
        };
        (if language == Language::Chinese { chinese } else { english }).replace("{}", detail)
    }
}

/// Puts an action to the approvers. The answers are orders, so that they work as buttons too.
pub fn question(language: Language, approval: &Approval, shown: Option<&str>) -> (String, Vec<String>) {
    let (hash, reasons) = (&approval.hash, approval.reasons.join("; "));
    let text = match (language, shown) {
        (Language::English, Some(action)) => format!("This needs an approver ({reasons}):\n{action}"),
        (Language::Chinese, Some(action)) => format!("这一步需要审批（{reasons}）：\n{action}"),
        (Language::English, None) => "My next step needs an approver. `tomte approvals` shows it.".to_owned(),
        (Language::Chinese, None) => "下一步需要审批。可用 `tomte approvals` 查看。".to_owned(),
    };
    let verbs = if language == Language::Chinese { ["批准", "拒绝"] } else { ["approve", "deny"] };
    // Nobody is offered a button for what they could not read.
    (text, shown.iter().flat_map(|_| verbs).map(|verb| format!("{verb} {hash}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HASH: &str = "0123456789abcdef";

    fn check(text: &str) -> Option<Order> {
        Order::of(&Event { text: text.into(), ..Event::default() }, true)
    }

    #[test]
    fn an_order_is_the_whole_message() {
        assert_eq!(check("@tomte Stop!"), Some(Order::Stop));
        assert_eq!(check(&format!("批准 `{HASH}`")), Some(Order::Rule(Ruling::Approved, HASH.into())));
        for text in [
            "stop rounding",
            "don't stop",
            "stop?",
            "pair",
            &format!("> approve {HASH}"),
            &format!("approve {HASH}\nno, wait"),
        ] {
            assert_eq!(check(text), None, "{text}");
        }
    }

    #[test]
    fn bots_and_unproven_senders_give_no_orders() {
        let event = Event { text: format!("approve {HASH}"), ..Event::default() };
        assert_eq!(Order::of(&Event { bot: true, ..event.clone() }, true), None);
        assert_eq!(Order::of(&Event { silent: true, ..event }, true), None);
    }
}
