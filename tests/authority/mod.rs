//! Who may ask, who may approve, and what a task may do.

mod answers;
mod guards;
mod people;

use serde_json::Value;

use crate::support::eventually;
use crate::support::tomte::{TOKEN, Tomte};

impl Tomte {
    /// The one thing that waits for an approver, and its hash.
    pub async fn awaited(&self) -> (Value, String) {
        let look = async || Some(self.list("approvals").await).filter(|awaited| !awaited.is_empty());
        let [approval] = &eventually("something to approve", look).await[..] else { panic!("not one") };
        (approval.clone(), approval["hash"].as_str().unwrap().to_owned())
    }

    pub async fn status_of_post(&self, path: &str) -> u16 {
        self.request("POST", &format!("/api/v1/{path}"))
            .bearer_auth(TOKEN)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }
}
