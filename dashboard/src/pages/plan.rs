//! A plan, drawn.
