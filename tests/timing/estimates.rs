//! A sampled run gives the true wall time, and a range for each figure that it scales.
