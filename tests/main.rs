//! Tests through the binary, with real SQL, NATS, git and sandboxes. Only GitHub and the model are
//! fakes, at the wire. One test binary keeps linking cheap.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod alerts;
mod api;
mod attachments;
mod attention;
mod authority;
mod backup;
mod briefing;
mod budgets;
mod calendar;
mod campaign;
mod cluster;
mod command_line;
mod crashes;
mod dashboard;
mod day;
mod deliverables;
mod deploy;
mod environments;
mod eval;
mod feishu;
mod github;
mod layout;
mod mail;
mod main_job;
mod memory;
mod models;
mod onboarding;
mod outreach;
mod oversight;
mod peers;
mod plans;
mod policies;
mod privacy;
mod proof;
mod pull_requests;
mod recovery;
mod replay;
mod requests;
mod routing;
mod runners;
mod sandbox;
mod schedules;
mod search;
mod store;
mod story;
mod suites;
mod support;
mod upgrade;
mod worker;
