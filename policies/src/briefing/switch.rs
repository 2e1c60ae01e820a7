//! "briefing on 7:30 Asia/Shanghai", and what Tomte says to it.

use protocol::Time;
use protocol::text::Language;

use crate::phrases::pick;
use crate::schedule::Zone;

#[derive(Debug, PartialEq)]
pub enum Switch {
    On {
        clock: Option<(i8, i8)>,
        timezone: Option<Zone>,
    },
    Off,
    Now,
    /// It starts as one of the others, and goes on with something else.
    Unclear,
}

impl Switch {
    /// `words` are in lower case.
    pub fn of(words: &[String]) -> Option<Self> {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words.as_slice() {
            ["briefing", "off"] | ["关闭简报"] => Some(Self::Off),
            ["briefing"] | ["briefing", "now"] | ["简报"] => Some(Self::Now),
            ["briefing", "on", rest @ ..] | ["开启简报", rest @ ..] => Self::on(rest),
            _ => None,
        }
    }

    /// "Briefing on the outage, please" is a request like any other.
    fn on(words: &[&str]) -> Option<Self> {
        let (mut clock, mut timezone) = (None, None);
        for word in words.iter().filter(|word| !["at", "in"].contains(word)) {
            let time = jiff::civil::Time::strptime("%H:%M", word.replace('：', ":"));
            match (time, word.parse::<Zone>()) {
                (Ok(time), _) if clock.is_none() => clock = Some((time.hour(), time.minute())),
                (_, Ok(zone)) if timezone.is_none() && (word.contains('/') || *word == "utc") => {
                    timezone = Some(zone)
                }
                _ => {
                    let meant =
                        |word: &&str| word.contains('/') || word.starts_with(|c: char| c.is_ascii_digit());
                    return (words.len() <= 4 && words.iter().any(meant)).then_some(Self::Unclear);
                }
            }
        }
        Some(Self::On { clock, timezone })
    }
}

#[derive(Debug)]
pub enum Switched {
    /// With the time of the first.
    On(Time, Zone),
    Off,
    NotOn,
    NotInPrivate,
    NotListed,
    NoPolicy,
    /// The time or the zone is missing or wrong.
    Unclear,
}

impl Switched {
    pub fn text(&self, language: Language) -> String {
        let (english, chinese) = match self {
            Self::On(..) => (
                "Your briefing is on. The next is due {}, if there is something to say. `briefing off` ends it.",
                "简报已开启。下一份在 {}，没有内容则不发。发送 `关闭简报` 可停止。",
            ),
            Self::Off => ("Your briefing is off.", "简报已关闭。"),
            Self::NotOn => ("Say `briefing on` first.", "请先发送 `开启简报`。"),
            Self::NotInPrivate => (
                "A briefing is for you alone. Say that in a direct chat with me, or by mail.",
                "简报只发给你本人。请在与我的单聊或邮件里发送这句话。",
            ),
            Self::NotListed => (
                "A briefing needs your account to be listed in `[[people]]`.",
                "需要先把你的账号加入 `[[people]]`，才能开启简报。",
            ),
            Self::NoPolicy => ("The briefing's policy is off.", "简报策略已关闭。"),
            Self::Unclear => (
                "Give a 24-hour time and your time zone, as in `briefing on 7:30 Europe/Berlin`.",
                "请给出 24 小时制的时间和你的时区，例如 `开启简报 7:30 Asia/Shanghai`。",
            ),
        };
        let text = pick(language, english, chinese);
        match self {
            Self::On(first, zone) => text.replace(
                "{}",
                &format!("{} ({zone})", zone.0.to_datetime((*first).into()).strftime("%Y-%m-%d %H:%M")),
            ),
            _ => text.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Option<Switch> {
        Switch::of(&text.split(' ').map(str::to_lowercase).collect::<Vec<_>>())
    }

    #[test]
    fn the_time_and_the_zone_are_optional() {
        let on = |clock, zone: &str| Some(Switch::On { clock, timezone: zone.parse().ok() });
        assert_eq!(check("Briefing on"), on(None, ""));
        assert_eq!(check("briefing on at 7:30 Europe/Berlin"), on(Some((7, 30)), "Europe/Berlin"));
        assert_eq!(check("开启简报 08：05"), on(Some((8, 5)), ""));
        for text in
            ["briefing on 25:00", "briefing on 7:30 pm", "briefing on Mars/Olympus", "briefing on 8:00 CST"]
        {
            assert_eq!(check(text), Some(Switch::Unclear), "{text}");
        }
        assert_eq!(check("briefing on Japan"), None);
    }
}
