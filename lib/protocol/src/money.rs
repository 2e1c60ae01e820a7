use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An amount in the currency of the configured prices: billionths in SQL, a decimal number elsewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
pub struct Money(pub u64);

impl Money {
    const UNIT: f64 = 1e9;
    pub const MOST: Self = Self(1_000_000_000_000_000_000);
}

impl TryFrom<f64> for Money {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let valid = (0.0..=Self::MOST.into()).contains(&amount);
        valid.then(|| Self((amount * Self::UNIT).round() as u64)).ok_or("money must be from 0 to 1000000000")
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.0 as f64 / Money::UNIT
    }
}

impl std::fmt::Display for Money {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Something that was paid for must not read as nothing.
        let digits = match self.0 {
            1..100_000 => 9,
            amount if amount % 10_000_000 == 0 => 2,
            _ => 4,
        };
        write!(f, "{:.digits$}", f64::from(*self))
    }
}
