//! What Tomte remembers.
