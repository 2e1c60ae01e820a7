//! Tests through the binary, with real SQL, NATS, git and sandboxes. Only GitHub and the model are
//! fakes, at the wire. One test binary keeps linking cheap.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod api;
mod attachments;
mod attention;
mod authority;
mod command_line;
mod day;
mod feishu;
mod github;
mod layout;
mod mail;
mod main_job;
mod models;
mod peers;
mod policies;
mod privacy;
mod proof;
mod pull_requests;
mod recovery;
mod routing;
mod sandbox;
mod store;
mod story;
mod support;
mod worker;
