use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Price;

/// One `[models.*]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub protocol: Protocol,
    pub base_url: String,
    pub name: String,
    pub api_key_env: Option<String>,
    /// For a whole call.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// Absent: the provider's default.
    pub thinking: Option<Thinking>,
    pub max_output_tokens: Option<u32>,
    /// A transcript is compacted before it outgrows this.
    pub context_tokens: Option<u64>,
    /// It can see pictures.
    #[serde(default)]
    pub images: bool,
    /// Absent: its cost is unknown.
    pub price: Option<Price>,
    /// It answers while this one is down.
    pub fallback: Option<Box<Settings>>,
    /// How long this one is left alone, at least, once it has failed.
    #[serde(default, with = "humantime_serde")]
    pub failback_after: Option<Duration>,
    #[serde(skip)]
    pub(crate) is_fallback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Openai,
    OpenaiResponses,
    Anthropic,
    Gemini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Off,
    Low,
    Medium,
    High,
}

impl Thinking {
    /// For models that take a number of tokens instead of a level.
    pub(crate) fn budget(self) -> u32 {
        match self {
            Self::Off => 0,
            Self::Low => 1024,
            Self::Medium => 8192,
            Self::High => 24_576,
        }
    }
}

/// What a call is for. Each may have a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Filter,
    Router,
    Worker,
    Reviewer,
    Watchdog,
    Advisor,
    /// Optional: `default` does not stand in for it, since not every model can see.
    Vision,
    /// Optional, and set under `[search]`.
    Embedding,
}

impl Role {
    pub const ALL: [Self; 8] = [
        Self::Filter,
        Self::Router,
        Self::Worker,
        Self::Reviewer,
        Self::Watchdog,
        Self::Advisor,
        Self::Vision,
        Self::Embedding,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Router => "router",
            Self::Worker => "worker",
            Self::Reviewer => "reviewer",
            Self::Watchdog => "watchdog",
            Self::Advisor => "advisor",
            Self::Vision => "vision",
            Self::Embedding => "embedding",
        }
    }
}

/// The variable that holds a provider's key, and what to use when it is set. The first wins.
const PROVIDERS: [(&str, Protocol, &str, &str); 4] = [
    ("DEEPSEEK_API_KEY", Protocol::Openai, "https://api.deepseek.com/v1", "deepseek-flash"),
    ("ANTHROPIC_API_KEY", Protocol::Anthropic, "https://api.anthropic.com/v1", "claude-sonnet-5"),
    ("OPENAI_API_KEY", Protocol::OpenaiResponses, "https://api.openai.com/v1", "gpt-5.6"),
    (
        "GEMINI_API_KEY",
        Protocol::Gemini,
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini-3.5-flash",
    ),
];

impl Settings {
    /// The model that the providers' usual variables imply. `X_BASE_URL` goes with `X_API_KEY`.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let (key, protocol, base_url, name) =
            PROVIDERS.into_iter().find(|(key, ..)| variable(key).is_some())?;
        Some(Self {
            protocol,
            base_url: variable(&key.replace("API_KEY", "BASE_URL")).unwrap_or_else(|| base_url.to_owned()),
            name: name.to_owned(),
            api_key_env: Some(key.to_owned()),
            timeout: None,
            thinking: None,
            max_output_tokens: None,
            context_tokens: None,
            images: key != "DEEPSEEK_API_KEY",
            price: None,
            fallback: None,
            failback_after: None,
            is_fallback: false,
        })
    }

    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        PROVIDERS.into_iter().map(|(key, ..)| key)
    }

    /// Tells models apart in journals, without their addresses.
    pub fn origin(&self) -> String {
        format!("{} {}", self.name, &protocol::digest(self.base_url.trim_end_matches('/'))[..8])
    }

    pub(crate) fn is_deepseek(&self) -> bool {
        self.protocol == Protocol::Openai && self.name.starts_with("deepseek-")
    }

    /// Fills in what was left out. Sorting messages needs less time, room and thought than coding.
    pub(crate) fn for_role(mut self, role: Role) -> Self {
        let sorts =
            matches!(role, Role::Filter | Role::Router | Role::Watchdog | Role::Vision | Role::Embedding);
        self.images |= role == Role::Vision;
        if sorts && self.is_deepseek() {
            self.thinking.get_or_insert(Thinking::Off);
        }
        self.timeout.get_or_insert(Duration::from_secs(if sorts { 120 } else { 600 }));
        self.max_output_tokens
            .get_or_insert(if sorts { 4096 } else { 16_384 } + self.thinking.map_or(0, Thinking::budget));
        self
    }
}
