//! What a scenario has found, as rows of a Markdown table.

use std::fmt::{self, Display};

use super::{Scenario, Tally};

pub(super) const HEAD: &str = "| Scenario | What | Figure | Target |\n|---|---|---|---|";
pub(super) const MIB: u64 = 1 << 20;

/// The figures of a scenario whose counts were right.
pub struct Report {
    scenario: Scenario,
    rows: Vec<Row>,
    /// How its calls ended.
    pub calls: Tally,
}

struct Row {
    what: String,
    figure: String,
    target: String,
    is_met: bool,
}

impl Report {
    pub(super) fn new(scenario: Scenario) -> Self {
        Self { scenario, rows: Vec::new(), calls: Tally::default() }
    }

    pub(super) fn note(&mut self, what: impl Display, figure: impl Display) {
        self.judge(what, figure, "", true);
    }

    pub(super) fn judge(
        &mut self,
        what: impl Display,
        figure: impl Display,
        target: impl Display,
        is_met: bool,
    ) {
        let (what, figure, target) = (what.to_string(), figure.to_string(), target.to_string());
        self.rows.push(Row { what, figure, target, is_met });
    }

    /// All in bytes.
    pub(super) fn judge_memory(&mut self, what: impl Display, [from, to]: [u64; 2], most: u64) {
        let [before, after] = [from, to].map(|bytes| bytes as f64 / MIB as f64);
        let figure = format!("{before:.1} to {after:.1} MiB");
        self.judge(what, figure, format!("at most {} MiB more", most / MIB), to <= from + most);
    }

    pub(super) fn meets_targets(&self) -> bool {
        self.rows.iter().all(|row| row.is_met)
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, rows, calls } = self;
        writeln!(f, "| `{scenario}` | Calls | {calls} | none lost, repeated or misdelivered |")?;
        for Row { what, figure, target, is_met } in rows {
            let verdict = if *is_met { "" } else { ": **missed**" };
            writeln!(f, "| | {what} | {figure} | {target}{verdict} |")?;
        }
        Ok(())
    }
}
