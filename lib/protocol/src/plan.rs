//! Long work, as states.
