//! What Tomte says about schedules.

use jiff::Timestamp;
use protocol::Time;
use protocol::schedule::{Owner, Pause, Scheduled};
use protocol::text::{Language, one_line};

use super::Zone;
use super::runs::{MOST_FAILURES, MOST_OF_A_MEMBER, MOST_UNATTENDED};
use crate::phrases::pick;

pub const MOST_LISTED: usize = 30;

/// With its weekday and its zone, since those are what a model gets wrong.
pub fn moment(language: Language, zone: &Zone, time: Time) -> String {
    let local = zone.0.to_datetime(Timestamp::from(time));
    let day = ["一", "二", "三", "四", "五", "六", "日"][local.weekday().to_monday_zero_offset() as usize];
    let day = pick(language, local.strftime("%A").to_string(), format!("周{day}"));
    format!("{day} {} {zone}", local.strftime("%Y-%m-%d %H:%M"))
}

fn local(language: Language, scheduled: &Scheduled, time: Time) -> String {
    moment(language, &scheduled.timezone.parse().unwrap_or_default(), time)
}

/// When it runs next, or why it does not.
pub fn standing(language: Language, scheduled: &Scheduled) -> String {
    let next = scheduled.next_at.map(|next| local(language, scheduled, next)).unwrap_or_default();
    match (scheduled.paused.map(|why| cause(language, why)), &scheduled.cron) {
        (Some(why), _) => pick(language, format!("paused, since {why}"), format!("已暂停：{why}")),
        (None, Some(cron)) => {
            pick(language, format!("`{cron}`, next on {next}"), format!("`{cron}`，下次：{next}"))
        }
        (None, None) => pick(language, format!("once, on {next}"), format!("仅一次：{next}")),
    }
}

pub fn cause(language: Language, why: Pause) -> String {
    let (english, chinese, count) = match why {
        Pause::Failing => ("{n} runs in a row came to nothing", "连续 {n} 次没有结果", MOST_FAILURES),
        Pause::Unattended => {
            ("it has run {n} times unattended", "已在无人过问时运行 {n} 次", MOST_UNATTENDED)
        }
        Pause::NotAMember => ("whoever asked for it is no longer a member", "提出者已不是成员", 0),
        Pause::OtherReaders => ("its thread has other readers now", "所在会话的可见范围变了", 0),
        Pause::NoRepository => ("it names no repository of the configuration", "它没有指明配置中的仓库", 0),
        Pause::NoZone => (
            "neither its policy nor [attention] has a `timezone`",
            "策略和 [attention] 都没有设置 `timezone`",
            0,
        ),
    };
    pick(language, english, chinese).replace("{n}", &count.to_string())
}

/// It holds the whole goal, so that a member sees all that will be done in their name.
pub fn confirmed(language: Language, scheduled: &Scheduled) -> String {
    let (Scheduled { id, goal, .. }, standing) = (scheduled, standing(language, scheduled));
    pick(language, format!("Schedule {id} ({standing}): {goal}"), format!("日程 {id}（{standing}）：{goal}"))
}

pub fn line(language: Language, scheduled: &Scheduled) -> String {
    format!("{} ({}): {}", scheduled.id, standing(language, scheduled), one_line(&scheduled.goal, 120))
}

pub fn list(language: Language, schedules: &[Scheduled]) -> String {
    let shown = schedules.iter().take(MOST_LISTED);
    let mut lines: Vec<_> = shown.map(|one| format!("- {}", line(language, one))).collect();
    match schedules.len() {
        0 => lines
            .push(pick(language, "I have no schedule to show here.", "没有可以在这里列出的日程。").into()),
        1..=MOST_LISTED => {}
        all => lines.push(crate::phrases::more(language, all - MOST_LISTED)),
    }
    lines.join("\n")
}

pub fn cancelled(language: Language, id: &str) -> String {
    pick(language, format!("Schedule {id} is cancelled."), format!("日程 {id} 已取消。"))
}

/// It holds none of the schedule's words, since its thread may have new readers.
pub fn paused(language: Language, scheduled: &Scheduled, why: Pause) -> String {
    let (id, cause) = (&scheduled.id, cause(language, why));
    let resumes = matches!(why, Pause::Failing | Pause::Unattended);
    let (english, chinese) = match scheduled.owner {
        Owner::Policy { .. } => ("Edit its policy, or run `tomte schedules resume {id}`.", ""),
        _ if resumes => ("Tell me to resume it if you still want it.", "如果还需要，请让我恢复它。"),
        _ => ("A member can ask for it anew.", "成员可以重新提出。"),
    };
    pick(
        language,
        format!("I paused schedule {id}, since {cause}. {english}"),
        format!("日程 {id} 已暂停：{cause}。{chinese}"),
    )
    .replace("{id}", id)
}

pub fn which_zone(language: Language) -> &'static str {
    pick(
        language,
        "I scheduled nothing, since I don't know your time zone. Ask again and name it, as in \"at nine, Berlin time\".",
        "我不知道你的时区，所以还没有安排。请再说一次并注明时区，例如“北京时间九点”。",
    )
}

pub fn no_room(language: Language) -> String {
    pick(
        language,
        format!(
            "I scheduled nothing: there are too many (a member may have {MOST_OF_A_MEMBER}). Cancel one first."
        ),
        format!("日程太多（每位成员最多 {MOST_OF_A_MEMBER} 个），所以没有安排。请先取消一个。"),
    )
}

/// What a run's worker reads.
pub(super) fn occurrence(scheduled: &Scheduled, time: Time) -> String {
    let language = scheduled.request().map_or(Language::English, |request| Language::of(&request.text));
    let (Scheduled { id, goal, .. }, time) = (scheduled, local(language, scheduled, time));
    match scheduled.policy() {
        Some(name) => format!("The schedule of policy {name} is due: {time}."),
        None => pick(
            language,
            format!("Schedule {id} is due ({time}). Do this once, now: {goal}"),
            format!("日程 {id} 到点了（{time}）。现在执行一次：{goal}"),
        ),
    }
}
