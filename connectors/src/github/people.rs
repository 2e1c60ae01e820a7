//! Who Tomte is on the host, and who its members are.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use protocol::Failure;
use serde::Deserialize;

use super::GitHub;
use super::wire::Error;

const AUTHENTICATION: &str = "authentication";
const PERMISSION_LASTS: Duration = Duration::from_secs(60);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// Well within the ten seconds that a webhook may take.
const WAIT_FOR_LOGIN: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq)]
pub enum Login {
    NotAsked,
    Unknown,
    Known(String),
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl GitHub {
    /// Returns once the host has said whose credentials these are.
    pub(super) async fn identify(&self) {
        loop {
            match self.api.login().await {
                Ok(login) => {
                    tracing::info!("GitHub knows Tomte as {login}");
                    // It only clears a fault: good credentials are no evidence of hearing.
                    if self.login.send_replace(Login::Known(login.clone())) == Login::Unknown {
                        self.inlet.works(AUTHENTICATION, Duration::MAX);
                    }
                    return self.remember_login(&login).await;
                }
                Err(why) => self.inlet.fails(AUTHENTICATION, why),
            }
            self.login.send_replace(Login::Unknown);
            tokio::time::sleep(ASK_AGAIN_AFTER.min(self.poll_interval)).await;
        }
    }

    pub(super) async fn login(&self) -> Option<String> {
        if *self.login.borrow() == Login::NotAsked {
            let mut login = self.login.subscribe();
            tokio::time::timeout(WAIT_FOR_LOGIN, login.wait_for(|login| *login != Login::NotAsked))
                .await
                .ok();
        }
        let login = self.login.borrow().clone();
        match login {
            Login::Known(login) => Some(login),
            // Or a start during an outage of the host would miss every mention.
            _ => self.remembered_login().await,
        }
    }

    async fn remembered_login(&self) -> Option<String> {
        self.inlet.bookmark(&self.login_bookmark()).await.ok().flatten()
    }

    async fn remember_login(&self, login: &str) {
        if self.remembered_login().await.as_deref() != Some(login)
            && let Err(error) = self.inlet.set_bookmark(&self.login_bookmark(), login).await
        {
            tracing::warn!("cannot remember Tomte's login: {error:#}");
        }
    }

    fn login_bookmark(&self) -> String {
        format!("login:{}", self.site)
    }

    /// A webhook's `author_association` is no permission, so the host is asked.
    pub async fn may_write(&self, repo: &str, login: &str) -> Result<bool, Failure> {
        if self.members.iter().any(|member| member.eq_ignore_ascii_case(login)) {
            return Ok(true);
        } else if !is_name(login) {
            return Ok(false);
        }
        let key = (repo.to_owned(), login.to_owned());
        let known = || self.permissions.lock().unwrap_or_else(PoisonError::into_inner);
        known().retain(|_, (_, asked)| asked.elapsed() < PERMISSION_LASTS);
        if let Some(&(member, _)) = known().get(&key) {
            return Ok(member);
        }
        let member =
            match self.api.get::<Permission>(repo, &format!("/collaborators/{login}/permission")).await {
                Ok(Permission { permission }) => ["write", "admin", "owner"].contains(&permission.as_str()),
                Err(Error::Status(404, _)) => false,
                Err(Error::Status(403, why)) => {
                    tracing::warn!("{login} counts as a stranger, unless listed in github.members: {why}");
                    false
                }
                Err(error) => return Err(error.into()),
            };
        known().insert(key, (member, Instant::now()));
        Ok(member)
    }
}

/// Whether it is safe as one segment of a path.
pub fn is_name(name: &str) -> bool {
    !name.trim_matches('.').is_empty()
        && name.len() <= 200
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
