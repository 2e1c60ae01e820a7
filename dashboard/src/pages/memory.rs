//! Memory.

pub async fn page() {}
