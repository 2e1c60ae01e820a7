//! The action gate.
