//! Work that recurs.
