//! Each of Tomte's states as a badge, in both languages.

use maud::{Markup, html};
use policies::Mode;
use protocol::{Delivery, Outcome, Remedy, State, Task, Trouble, Verdict};

use super::frame::Viewer;

impl Viewer {
    pub fn badge(&self, (tone, english, chinese): (&str, &str, &str)) -> Markup {
        html! { span.badge.(tone) { (self.say(english, chinese)) } }
    }

    pub fn state(&self, task: &Task) -> Markup {
        self.badge(match (task.state, task.outcome) {
            (State::Queued, _) if task.stalled_by.is_some() => ("warn", "Delayed", "延迟中"),
            (State::Queued, _) => ("plain", "Queued", "排队中"),
            (State::Running, _) => ("busy", "At work", "处理中"),
            (State::Blocked, _) => ("bad", "Blocked", "受阻"),
            (State::Waiting, None) => ("warn", "Waiting", "等待中"),
            (_, Some(Outcome::Proved)) => ("good", "Proved", "已验证"),
            (_, Some(Outcome::Drafted)) => ("warn", "Unproved draft", "未验证草稿"),
            (_, Some(Outcome::Merged)) => ("good", "Merged", "已合并"),
            (_, Some(Outcome::Closed)) => ("plain", "Closed", "已关闭"),
            (_, Some(Outcome::Answered)) => ("good", "Answered", "已回答"),
            (_, Some(Outcome::Stopped)) => ("plain", "Stopped", "已停止"),
            (_, Some(Outcome::GaveUp)) if task.reproduced => ("warn", "Reproduced", "已复现"),
            (_, Some(Outcome::GaveUp)) => ("plain", "Gave up", "已放弃"),
            (_, Some(Outcome::Failed) | None) => ("bad", "Failed", "失败"),
        })
    }

    pub fn verdict(&self, verdict: Option<Verdict>) -> Markup {
        self.badge(match verdict {
            None => ("busy", "Pending", "待处理"),
            Some(Verdict::Dropped) => ("plain", "Dropped", "被规则丢弃"),
            Some(Verdict::Unreadable) => ("bad", "Unreadable", "无法读取"),
            Some(Verdict::Ignored) => ("plain", "Ignored", "已忽略"),
            Some(Verdict::Unavailable) => ("bad", "Not judged", "未能判断"),
            Some(Verdict::Observed) => ("busy", "Observed", "仅观察"),
            Some(Verdict::Refused) => ("warn", "Refused", "已拒绝"),
            Some(Verdict::Claimed) => ("plain", "Left to a person", "有人在修"),
            Some(Verdict::Started) => ("good", "Started a task", "已建任务"),
            Some(Verdict::Delivered) => ("good", "Joined a task", "并入任务"),
            Some(Verdict::Duplicate) => ("plain", "Duplicate", "重复"),
            Some(Verdict::Answered) => ("good", "Answered", "已回答"),
        })
    }

    pub fn delivery(&self, delivery: Delivery) -> Markup {
        self.badge(match delivery {
            Delivery::Held => ("warn", "Awaits approval", "等待审批"),
            Delivery::Pending => ("busy", "On its way", "发送中"),
            Delivery::Deferred => ("plain", "Deferred", "已推迟"),
            Delivery::Digested => ("plain", "In a digest", "已并入摘要"),
            Delivery::Sent => ("good", "Sent", "已发送"),
            Delivery::Withheld => ("plain", "Withheld", "未发送"),
            Delivery::Unknown => ("warn", "May have arrived", "可能已送达"),
            Delivery::Failed => ("bad", "Not sent", "发送失败"),
        })
    }

    pub fn mode(&self, mode: Mode) -> Markup {
        self.badge(match mode {
            Mode::Off => ("plain", "Off", "关闭"),
            Mode::Observe => ("busy", "Observing", "观察"),
            Mode::Shadow => ("warn", "Shadow", "影子模式"),
            Mode::Act => ("good", "Acting", "执行"),
        })
    }

    pub fn trouble(&self, trouble: Trouble) -> Markup {
        self.badge(match trouble {
            Trouble::Dead => ("bad", "Worker died", "进程中断"),
            Trouble::Hung => ("bad", "Hung", "卡住"),
            Trouble::Looping => ("warn", "Looping", "原地打转"),
            Trouble::NoProgress => ("warn", "No progress", "没有进展"),
            Trouble::Drifting => ("warn", "Drift", "偏离任务"),
        })
    }

    pub fn remedy(&self, remedy: Remedy) -> &'static str {
        match remedy {
            Remedy::Nothing => self.say("not confirmed", "未证实"),
            Remedy::Resume => self.say("resumed", "已恢复"),
            Remedy::Note => self.say("gave a note", "已提醒"),
            Remedy::Advice => self.say("gave advice", "已给出建议"),
            Remedy::Restart => self.say("restarted", "已重来"),
            Remedy::Stop => self.say("stopped", "已停止"),
        }
    }
}
