//! Each way of running Redis, and each way of losing it.
