//! What an App was granted.

use http::Method;
use serde_json::Value;

use super::{App, Error, Wire};

impl App {
    /// Each permission's name, with `read` or `write`.
    pub async fn permissions(&self, wire: &Wire, repo: &str) -> Result<Value, Error> {
        let reply =
            wire.send(&self.jwt()?, Method::GET, &format!("/repos/{repo}/installation"), None).await?;
        Ok(reply.read::<Value>()?["permissions"].clone())
    }
}
