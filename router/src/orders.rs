//! Carries out the words that need no model.

use std::time::Duration;

use anyhow::Result;
use policies::orders::{CODE_LENGTH, Order, Reply};
use protocol::{Body, Delivery, Fate, Heard, Kind, Listener, Notice, Time, Verdict};
use store::Tx;

use crate::Router;

const CODE_LASTS: Duration = Duration::from_secs(3600);

/// For any order but "stop", which is a routing choice.
pub async fn obey(router: &Router, tx: &mut Tx, heard: &Heard, order: &Order, now: Time) -> Result<()> {
    let account = heard.event.account();
    let person = tx.people().await?.into_iter().find(|person| person.accounts.contains(&account));
    let detail;
    let reply = match (order, &person) {
        (Order::Rule(ruling, hash), Some(person)) if person.approver => {
            tx.rule(hash, *ruling, &person.name, now).await?.map_or(Reply::Stale, |_| Reply::Ruled(*ruling))
        }
        (Order::Rule(..) | Order::Stop, _) => Reply::ApproversOnly,
        (Order::Briefing(switch), person) => {
            match router.switch_briefing(tx, &heard.event, person.as_ref(), switch, now).await? {
                Some(switched) => Reply::Briefing(switched),
                None => {
                    return tx
                        .decide(heard, &Fate::done(Verdict::Answered, "a briefing follows"), now)
                        .await
                        .map(drop);
                }
            }
        }
        (Order::Introduce, Some(_)) => Reply::Known,
        (Order::Introduce, None) => {
            detail = tx
                .pairing_code(&account, &protocol::random_hex(CODE_LENGTH / 2), now + CODE_LASTS, now)
                .await?;
            Reply::Code(&detail)
        }
        (Order::Pair(code), Some(person)) => match tx.pair(code, &person.name, now).await? {
            Some(account) => {
                tracing::info!(account, person = person.name, "paired");
                detail = account;
                Reply::Paired(&detail)
            }
            None => Reply::NotPaired,
        },
        (Order::Pair(_), None) => Reply::NotPaired,
    };
    let to = Listener { asked: true, ..Listener::of(heard) };
    let mut notice = Notice::new("order", None, &to, Kind::Answer, Body::text(reply.text(to.language)));
    if person.is_none() {
        // Once per thread, so that a stranger cannot make Tomte repeat itself.
        notice.id = protocol::digest(format!("{reply:?}\n{}", to.address.thread_key()));
    }
    let reason = reply.text(protocol::text::Language::English);
    tx.decide(heard, &Fate::done(Verdict::Answered, reason), now).await?;
    tx.insert_notice(&notice, Delivery::Pending, now).await
}
