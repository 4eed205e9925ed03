//! Rates and concurrency, on one replica and on three.
