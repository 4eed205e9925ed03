//! One contract for the in-process store and the one in Redis.
