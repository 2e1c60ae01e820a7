//! Starting a thread, and reading one.
