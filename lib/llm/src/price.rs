use protocol::Money;
use serde::Deserialize;

use crate::wire::Tokens;

/// Keeps a provider's nonsense from overflowing a day's total.
const DEAREST_CALL: u128 = Money::MOST.0 as u128 / 1000;

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Money,
    /// Input that was read from the cache. Absent: as `input`.
    pub cached: Option<Money>,
    /// Input that was written to the cache. Absent: as `input`.
    pub cache_write: Option<Money>,
    pub output: Money,
}

impl Price {
    pub(crate) fn of(&self, tokens: &Tokens) -> Money {
        let parts = [
            (tokens.input.saturating_sub(tokens.cached + tokens.written), self.input),
            (tokens.cached, self.cached.unwrap_or(self.input)),
            (tokens.written, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        let millionths: u128 =
            parts.iter().map(|&(count, price)| u128::from(count) * u128::from(price.0)).sum();
        Money(millionths.div_ceil(1_000_000).min(DEAREST_CALL) as u64)
    }
}
