//! Who is looking, and what surrounds every page.

use std::convert::Infallible;
use std::sync::LazyLock;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use protocol::Time;

use super::parts::segment;
use super::{ICON, SCRIPT, STYLE};
use crate::App;
use crate::access::{Caller, Right, cookie, header};
use crate::problem::Problem;

#[derive(Clone)]
pub struct Viewer {
    pub chinese: bool,
    /// `light`, `dark`, or `auto` for the system's.
    theme: &'static str,
    pub may_act: bool,
    pub now: Time,
    path: String,
}

impl<S: Sync> FromRequestParts<S> for Viewer {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let may_act = parts.extensions.get::<Caller>().is_some_and(|caller| caller.right == Right::Operate);
        Ok(Self { may_act, path: parts.uri.path().to_owned(), ..Self::of(&parts.headers) })
    }
}

impl Viewer {
    pub fn of(headers: &HeaderMap) -> Self {
        let language = cookie(headers, "tomte_language").or(header(headers, "accept-language"));
        let theme = ["light", "dark"].into_iter().find(|theme| cookie(headers, "tomte_theme") == Some(theme));
        let chinese = language.is_some_and(|language| language.starts_with("zh"));
        Self {
            chinese,
            theme: theme.unwrap_or("auto"),
            may_act: false,
            now: Time::now(),
            path: String::new(),
        }
    }

    pub fn say<T>(&self, english: T, chinese: T) -> T {
        if self.chinese { chinese } else { english }
    }

    pub async fn page(&self, app: &App, title: &str, content: Markup) -> Result<Markup, Problem> {
        static VERSION: LazyLock<String> =
            LazyLock::new(|| protocol::digest([STYLE, SCRIPT, ICON].concat())[..8].to_owned());
        let paused = app.store.read().await?.paused().await?;
        let head = html! {
            link rel="stylesheet" href={"/assets/style.css?" (*VERSION)};
            link rel="icon" href={"/assets/icon.svg?" (*VERSION)};
            script defer src={"/assets/app.js?" (*VERSION)} {}
        };
        let body = html! {
            a.skip href="#main" { (self.say("Skip to the content", "跳到正文")) }
            .shell {
                (self.side())
                main #main tabindex="-1" {
                    #paused .stack data-live { @if paused { (self.paused()) } }
                    (content)
                }
            }
            #toast role="alert" {}
        };
        Ok(self.document(title, &head, &body))
    }

    /// A page that needs no token, and so loads nothing.
    pub fn alone(&self, title: &str, content: &Markup) -> Markup {
        let body = html! { main.alone { a.brand href="/" { (PreEscaped(ICON)) "Tomte" } .card.pad.stack { h1 { (title) } (content) } } };
        let head = html! { style { (PreEscaped(STYLE)) } link rel="icon" href={"data:image/svg+xml," (segment(ICON))}; };
        self.document(title, &head, &body)
    }

    fn document(&self, title: &str, head: &Markup, body: &Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang=(self.say("en", "zh-CN")) class=(self.theme) {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · Tomte" }
                    (head)
                }
                body data-unreachable=(self.say("Tomte does not answer.", "Tomte 没有响应。")) { (body) }
            }
        }
    }

    fn side(&self) -> Markup {
        let pages = [
            ("/", "Overview", "概览", "M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z"),
            ("/tasks", "Tasks", "任务", "M3 3h14v14H3zM7 10l2 2 4-4"),
            (
                "/findings",
                "Findings",
                "发现",
                "M14 8.5a5.5 5.5 0 1 1-11 0 5.5 5.5 0 0 1 11 0M12.5 12.5 17 17",
            ),
            ("/events", "Events", "事件", "M2 10h3.5L8 4l4 12 2.5-6H18"),
            ("/policies", "Policies", "策略", "M5 2h7l4 4v12H5zM8 10h5M8 14h5"),
            ("/schedules", "Schedules", "日程", "M3 5h14v12H3zM3 9h14M7 3v4M13 3v4"),
            ("/memory", "Memory", "记忆", "M5 3h10v14l-5-4-5 4z"),
            ("/chat", "Chat", "对话", "M3 4h14v10H9l-4 3v-3H3z"),
            ("/activity", "Activity", "记录", "M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0M10 6v4l3 2"),
        ];
        let (theme, next_theme) = match self.theme {
            "light" => (self.say("Light", "浅色"), "dark"),
            "dark" => (self.say("Dark", "深色"), "auto"),
            _ => (self.say("Auto", "自动"), "light"),
        };
        html! {
            header.side {
                a.brand href="/" { (PreEscaped(ICON)) "Tomte" }
                nav aria-label=(self.say("Pages", "页面")) {
                    @for (path, english, chinese, icon) in pages {
                        @let current = self.path.split('/').nth(1) == Some(&path[1..]);
                        a href=(path) aria-current=[current.then_some("page")] {
                            svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                            (self.say(english, chinese))
                        }
                    }
                }
                footer {
                    p.link-state role="status" {
                        span.live { (self.say("Live", "实时")) }
                        span.lost { (self.say("Reconnecting", "正在重连")) }
                    }
                    button.quiet data-prefer={"tomte_language=" (self.say("zh", "en"))} { (self.say("中文", "English")) }
                    button.quiet data-prefer={"tomte_theme=" (next_theme)} title=(self.say("Theme", "主题")) { "◐ " (theme) }
                    form method="post" action="/sign-out" { button.quiet { (self.say("Sign out", "退出")) } }
                }
            }
        }
    }

    fn paused(&self) -> Markup {
        html! {
            .banner.warn.row.spread {
                (self.say("Tomte is paused. It stores what it hears, and does and says nothing.", "Tomte 已暂停：仍会保存消息，但不工作也不发言。"))
                (self.button("/api/v1/resume", self.say("Resume", "恢复"), true))
            }
        }
    }
}

pub fn trouble(headers: &HeaderMap, status: StatusCode, detail: &str) -> Markup {
    let viewer = Viewer::of(headers);
    viewer.alone(
        &status.to_string(),
        &html! { p { (detail) } a href="/" { (viewer.say("Back to the overview", "返回概览")) } },
    )
}
