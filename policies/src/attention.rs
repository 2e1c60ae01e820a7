//! The attention gate: silence is the default.

use protocol::{Kind, Listener};

/// Whoever asked gets an answer of any kind. Everyone else hears only of a result.
pub fn allows(kind: Kind, listener: &Listener) -> bool {
    listener.asked || kind == Kind::Result
}
