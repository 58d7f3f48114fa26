//! The report says what happened, and marks what it is unsure of.
