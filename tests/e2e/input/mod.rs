//! The terms on which an upstream gets input: settings, budgets and parked calls.
