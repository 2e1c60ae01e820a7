//! Who may approve.

#[derive(Clone, Default)]
pub struct People;
