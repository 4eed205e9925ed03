//! Each tenant's latest lines, which the pages show.

use std::collections::{HashMap, VecDeque};

const MOST_LINES: usize = 500;
const MOST_BYTES: usize = 512 << 10;
/// Where there are many tenants, each gets an equal share of this.
const MOST_BYTES_IN_ALL: usize = 32 << 20;

/// A tenant's lines make room only for its own.
#[derive(Default)]
pub(crate) struct Recent(HashMap<String, Ring>);

#[derive(Default)]
struct Ring {
    lines: VecDeque<String>,
    size: usize,
}

impl Recent {
    /// Takes whole lines.
    pub(crate) fn add(&mut self, batch: &[u8]) {
        for line in String::from_utf8_lossy(batch).lines() {
            let Some(tenant) = tenant_of(line) else { continue };
            let ring = self.0.entry(tenant.to_owned()).or_default();
            ring.size += line.len();
            ring.lines.push_back(line.to_owned());
        }
        let share = MOST_BYTES.min(MOST_BYTES_IN_ALL / self.0.len().max(1));
        self.0.values_mut().for_each(|ring| ring.trim(share));
    }

    /// The newest first.
    pub(crate) fn of(&self, tenant: &str) -> Vec<String> {
        self.0.get(tenant).into_iter().flat_map(|ring| ring.lines.iter().rev()).cloned().collect()
    }
}

impl Ring {
    fn trim(&mut self, most_bytes: usize) {
        while (self.lines.len() > MOST_LINES || self.size > most_bytes)
            && let Some(oldest) = self.lines.pop_front()
        {
            self.size -= oldest.len();
        }
    }
}

/// Cheaper than parsing every line. No text can hold a bare quote, the tenant comes before a call's
/// arguments, and its name needs no escapes.
fn tenant_of(line: &str) -> Option<&str> {
    line.split_once(r#","tenant":""#)?.1.split('"').next()
}
