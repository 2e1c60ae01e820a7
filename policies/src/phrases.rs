//! Tomte's fixed sentences.

use protocol::memory::{self, Memory};
use protocol::text::{Language, list};
use protocol::{Body, Kind, Listener, Notice, Outcome, Review, State, Task, TaskId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phrase {
    OnIt,
    AlreadyOnIt,
    PassedOn,
    Delayed,
    Offline,
    NotUnderstood,
    MembersOnly,
    NoRepository,
    Stopped,
    AlreadyEnded,
    LeftAlone,
    Held,
    NotForHere,
    OutOfBudget,
    Broken,
    Stuck,
    Blocked,
}

impl Phrase {
    /// Says it at most once per message and task.
    pub fn notice(self, task: Option<&TaskId>, to: &Listener) -> Notice {
        let kind = match self {
            Self::OnIt | Self::PassedOn | Self::Delayed | Self::Offline => Kind::Acknowledgement,
            Self::AlreadyOnIt | Self::AlreadyEnded | Self::LeftAlone => Kind::Answer,
            Self::MembersOnly | Self::NoRepository | Self::Stopped | Self::Held | Self::NotForHere => {
                Kind::Answer
            }
            Self::NotUnderstood | Self::OutOfBudget | Self::Broken | Self::Stuck | Self::Blocked => {
                Kind::Failure
            }
        };
        let text = self.text(to.language).replace("{task}", task.map_or("", TaskId::as_str));
        Notice::new(&format!("{self:?}"), task, to, kind, Body::text(text))
    }

    fn text(self, language: Language) -> &'static str {
        let (english, chinese) = match self {
            Self::OnIt => ("On it (task {task}).", "收到，开始处理（任务 {task}）。"),
            Self::AlreadyOnIt => ("Task {task} already covers this.", "任务 {task} 已经涵盖了这件事。"),
            Self::PassedOn => ("I added this to task {task}.", "已补充到任务 {task}。"),
            Self::Delayed => (
                "I can't use my model right now. Your request is kept, and I'll come back to it.",
                "暂时用不了模型。请求已保存，恢复后会继续处理。",
            ),
            Self::Offline => (
                "The computer that this needs is offline. Task {task} is kept, and goes on when it is back.",
                "所需的电脑已离线。任务 {task} 已保存，它上线后会继续处理。",
            ),
            Self::NotUnderstood => (
                "My model gave no usable answer, so I did nothing. Please ask again.",
                "模型没有给出可用的回答，所以我什么也没做。请再说一次。",
            ),
            Self::MembersOnly => {
                ("I take requests only from this project's members.", "我只接受项目成员的请求。")
            }
            Self::NoRepository => ("I'm not set up for this repository.", "我还没有配置这个仓库。"),
            Self::Stopped => ("Task {task} is stopped.", "任务 {task} 已停止。"),
            Self::AlreadyEnded => ("Task {task} had already ended.", "任务 {task} 已经结束了。"),
            Self::LeftAlone => ("I'll leave that alone.", "好的，这件事我不插手。"),
            Self::Held => (
                "I have a change. It waits for an approver to run `tomte task approve {task}`.",
                "修改已完成，等待审批人运行 `tomte task approve {task}`。",
            ),
            Self::NotForHere => (
                "I have an answer, but it draws on things that not everyone here may see. A member can run `tomte task show {task}`.",
                "已有结果，但其中的内容并非这里的每个人都能看。成员可以运行 `tomte task show {task}` 查看。",
            ),
            Self::OutOfBudget => (
                "I stopped at this task's limit, with nothing proved. `tomte task show {task}` has the details.",
                "已达到任务上限，没有得到通过验证的结果。详情见 `tomte task show {task}`。",
            ),
            Self::Stuck => (
                "I stopped, because I was not getting anywhere. Nothing new is proved. `tomte task show {task}` has the details.",
                "一直没有进展，所以我停下了，没有得到新的通过验证的结果。详情见 `tomte task show {task}`。",
            ),
            Self::Blocked => (
                "I can't go on with this by myself. `tomte task show {task}` says why, and `tomte task retry {task}` resumes it.",
                "我无法自行继续。原因见 `tomte task show {task}`，可用 `tomte task retry {task}` 恢复。",
            ),
            Self::Broken => (
                "I couldn't finish this. `tomte task show {task}` says why.",
                "这件事没能完成。原因见 `tomte task show {task}`。",
            ),
        };
        match language {
            Language::English => english,
            Language::Chinese => chinese,
        }
    }
}

/// What these tasks are doing, by the task table alone.
pub fn status(language: Language, tasks: &[Task]) -> String {
    const SHOWN: usize = 10;
    let say = |(english, chinese)| pick(language, english, chinese);
    let line = |task: &Task| {
        let result = task.result.as_ref().map(|result| format!(" {result}")).unwrap_or_default();
        format!("- {} ({}): {}{result}", task.id, say(progress(task)), task.title)
    };
    let mut lines: Vec<String> = tasks.iter().take(SHOWN).map(line).collect();
    match tasks.len() {
        0 => lines
            .push(say(("I have no open task to show here.", "没有可以在这里列出的进行中任务。")).to_owned()),
        1..=SHOWN => {}
        all => lines.push(more(language, all - SHOWN)),
    }
    lines.join("\n")
}

pub(crate) fn pick<T>(language: Language, english: T, chinese: T) -> T {
    if language == Language::Chinese { chinese } else { english }
}

pub(crate) fn more(language: Language, count: usize) -> String {
    pick(language, format!("And {count} more."), format!("另有 {count} 个。"))
}

/// One line, which also says what became of the `older` memories that it contradicts.
pub fn remembered(language: Language, new: &Memory, older: &[Memory]) -> String {
    let (english, chinese) = match new.kind {
        memory::Kind::Instruction => ("Noted as rule", "已记为规则"),
        _ => ("Noted as fact", "已记为事实"),
    };
    let others = older.iter().map(|old| match (new.may_replace(old), &old.id) {
        (true, id) => pick(language, format!(", in place of {id}"), format!("，取代 {id}")),
        (false, id) => pick(language, format!(", though {id} still stands"), format!("，但 {id} 仍然有效")),
    });
    let is_private = new.kind == memory::Kind::Instruction && !new.may_reach(&protocol::Audience::Team);
    let reach = is_private.then(|| {
        pick(
            language,
            ", for this chat alone and for no task".to_owned(),
            "，仅限本对话，任务不会得知".to_owned(),
        )
    });
    let (others, Memory { id, text, .. }) = (others.chain(reach).collect::<String>(), new);
    pick(language, format!("{english} {id}{others}: {text}"), format!("{chinese} {id}{others}：{text}"))
}

/// It does not repeat their words, which would only store them again.
pub fn forgotten(language: Language, memories: &[Memory]) -> String {
    let ids = list(&memories.iter().map(|memory| &memory.id).collect::<Vec<_>>());
    pick(language, format!("I have forgotten {ids}."), format!("已忘记 {ids}。"))
}

fn progress(task: &Task) -> (&'static str, &'static str) {
    match (task.state, task.outcome) {
        (State::Queued, _) => ("queued", "排队中"),
        (State::Running, _) => ("at work", "处理中"),
        (State::Waiting, None) => ("waiting", "等待中"),
        (State::Blocked, _) => ("blocked, and needs the operator", "受阻，需要管理员处理"),
        (_, Some(Outcome::GaveUp | Outcome::Failed)) if task.reproduced => (
            "reproduced but not fixed; `tomte task show` has the test and the diagnosis",
            "已复现但未修复；测试和诊断见 `tomte task show`",
        ),
        (_, Some(Outcome::Drafted)) => ("has an unproved draft", "有一份未经验证的草稿"),
        (_, Some(Outcome::Proved)) => ("has a proved change", "修改已通过验证"),
        (_, Some(Outcome::Merged)) => ("merged", "已合并"),
        (_, Some(Outcome::Closed)) => ("closed without a merge", "已关闭，未合并"),
        (_, Some(Outcome::Answered)) => ("answered", "已回答"),
        (_, Some(Outcome::GaveUp)) => ("gave up", "已放弃"),
        (_, Some(Outcome::Stopped)) => ("stopped", "已停止"),
        (_, Some(Outcome::Failed) | None) => ("failed", "未能完成"),
    }
}

/// Tells a task's model of another task. It holds none of that task's words, which may be private or a
/// stranger's, and names it only if `task`'s audience may know of it.
pub fn overlap(task: &Task, other: &Task, paths: &[String]) -> String {
    let known = other.mandate.audience.may_reach(&task.mandate.audience);
    let who = if known { format!("Task {}", other.id) } else { "Other work".to_owned() };
    format!(
        "{who} also changes {}. Go on, but keep your change there small, and neither move nor reformat code, so that both can be merged.",
        list(paths)
    )
}

pub fn pull_request_opened(language: Language, title: &str) -> String {
    match language {
        Language::English => format!("I opened a pull request: {title}"),
        Language::Chinese => format!("已提交 PR：{title}"),
    }
}

pub fn pull_request_updated(language: Language, title: &str) -> String {
    match language {
        Language::English => format!("I updated the pull request: {title}"),
        Language::Chinese => format!("已更新 PR：{title}"),
    }
}

/// A change's title, as a line about it gives it.
pub fn title(language: Language, change: &protocol::PullRequest) -> String {
    match (change.outcome(), language) {
        (Outcome::Drafted, Language::English) => format!("{} (an unproved draft)", change.title),
        (Outcome::Drafted, Language::Chinese) => format!("{}（未经验证的草稿）", change.title),
        _ => change.title.clone(),
    }
}

/// Opens every review.
pub fn reviewed(language: Language, Review { number, commit, moved_to, .. }: &Review) -> String {
    let moved = moved_to.as_ref().map(|head| match language {
        Language::English => format!(" Its head has since moved to {head}, which I have not read."),
        Language::Chinese => format!("此后它已更新到 {head}，我没有读过新的提交。"),
    });
    let moved = moved.unwrap_or_default();
    match language {
        Language::English => format!("I read pull request {number} at commit {commit}.{moved}"),
        Language::Chinese => format!("我读的是 PR {number} 的提交 {commit}。{moved}"),
    }
}

pub fn report_in_part(language: Language, task: Option<&TaskId>) -> String {
    let task = task.map_or("", TaskId::as_str);
    match language {
        Language::English => {
            format!("Only the start of the file fits here. `tomte task report {task}` gives all of it.")
        }
        Language::Chinese => format!("这里只放得下文件的开头。全文见 `tomte task report {task}`。"),
    }
}

/// Stands in for a file that a chat refuses.
pub fn report_not_sent(language: Language, task: Option<&TaskId>) -> String {
    let task = task.map_or("", TaskId::as_str);
    match language {
        Language::English => format!("The file is not shown here. `tomte task report {task}` gives it."),
        Language::Chinese => format!("文件无法在这里显示，可用 `tomte task report {task}` 获取。"),
    }
}

pub fn branch_pushed(language: Language, title: &str, branch: &str) -> String {
    match language {
        Language::English => format!("The change is on branch `{branch}`: {title}"),
        Language::Chinese => format!("修改在分支 `{branch}` 上：{title}"),
    }
}

/// Follows a model's words wherever they could be taken to claim a fix.
pub fn with_no_change(language: Language, text: &str) -> String {
    match language {
        Language::English => format!("{}\n\n(No change was proved or published.)", text.trim()),
        Language::Chinese => format!("{}\n\n（没有验证或发布任何修改。）", text.trim()),
    }
}
