//! What a calendar holds.
