//! Any number of threads, in any state, do the program and its timing no harm.
