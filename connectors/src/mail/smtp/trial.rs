//! Logging in, with no mail.

use anyhow::Result;
use lettre::Address;

use super::{EXCHANGE, Server, log_in, within};

pub async fn try_login(server: &Server, from: &Address) -> Result<()> {
    let mut connection = within(EXCHANGE, log_in(server, from)).await?;
    tokio::time::timeout(EXCHANGE, connection.quit()).await.ok();
    Ok(())
}
