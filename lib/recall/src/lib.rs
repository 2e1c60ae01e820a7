//! Search, in Chinese and English.
