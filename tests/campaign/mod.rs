//! Campaign.
