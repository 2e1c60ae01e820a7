//! Hands one mail to the server, step by step, so that a failure says whether it may have arrived.

pub mod trial;

use std::time::Duration;

use anyhow::{Result, anyhow};
use lettre::transport::smtp;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, Message};

use super::server::{Server, Tls, within};
use super::stream::Stream;
use crate::connector::NotSent;

const EXCHANGE: Duration = Duration::from_secs(60);
/// Servers scan a mail before they answer, and giving up leaves its fate unknown.
const ACCEPTANCE: Duration = Duration::from_secs(300);

/// `before_text` is the last thing to happen while the mail can still be held back.
pub async fn send(
    server: &Server,
    from: &Address,
    mail: &Message,
    before_text: impl Future<Output = Result<(), NotSent>>,
) -> Result<(), NotSent> {
    // Even a refused login is worth another try: someone may mend it.
    let mut connection =
        within(EXCHANGE, log_in(server, from)).await.map_err(|why| NotSent::Later(format!("{why:#}")))?;
    let announce = async {
        connection.command(Mail::new(Some(from.clone()), Vec::new())).await?;
        for to in mail.envelope().to() {
            connection.command(Rcpt::new(to.clone(), Vec::new())).await?;
        }
        Ok(connection.command(Data).await?)
    };
    within(EXCHANGE, announce).await.map_err(|why| not_sent(&why, NotSent::Later))?;
    before_text.await?;
    within(ACCEPTANCE, async { Ok(connection.message(&mail.formatted()).await?) }).await.map_err(|why| {
        not_sent(&why, |why| NotSent::Unknown(format!("the server may have taken it: {why}")))
    })?;
    tokio::time::timeout(Duration::from_secs(2), connection.quit()).await.ok();
    Ok(())
}

async fn log_in(server: &Server, from: &Address) -> Result<AsyncSmtpConnection> {
    let name = ClientId::Domain(from.domain().to_owned());
    let stream = Box::new(Stream::open(server).await?);
    let mut connection = AsyncSmtpConnection::connect_with_transport(stream, &name).await?;
    if server.tls == Tls::Starttls {
        connection.starttls(TlsParameters::new(server.host.clone())?, &name).await?;
    }
    if let Some(credential) = &server.credential {
        let mechanisms: &[_] =
            if credential.is_token() { &[Mechanism::Xoauth2] } else { &[Mechanism::Plain, Mechanism::Login] };
        let secret = credential.secret().await?;
        let login = Credentials::new(server.user.clone(), secret.expose().to_owned());
        let answer = connection.auth(mechanisms, &login).await;
        answer.map_err(|why| anyhow!("cannot log in: {}", secret.mask(&why.to_string())))?;
    }
    Ok(connection)
}

/// A server that says no has delivered nothing. What its silence means depends on the step.
fn not_sent(why: &anyhow::Error, unanswered: fn(String) -> NotSent) -> NotSent {
    match why.downcast_ref::<smtp::Error>() {
        Some(answer) if answer.is_permanent() => NotSent::Refused(why.to_string()),
        Some(answer) if answer.is_transient() => NotSent::Later(why.to_string()),
        _ => unanswered(why.to_string()),
    }
}
