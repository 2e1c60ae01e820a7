//! Schedules.

pub async fn page() {}
