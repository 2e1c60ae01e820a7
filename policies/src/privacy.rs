//! What a change may not carry to a repository's readers.
