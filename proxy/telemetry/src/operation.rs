//! One MCP request: its span, and its entry in a histogram.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer};
use opentelemetry_sdk::trace::Span;
use wyegate_wire::{Code, Object, method};

use crate::context;
use crate::instruments::{INSTRUMENTS, Instruments};

/// Outside these, an upstream may make up any number of codes.
const RESERVED_CODES: RangeInclusive<i32> = -32768..=-32000;
const LONGEST_TEXT: usize = 256;

/// The proxy's part in a request.
#[derive(Clone, Copy)]
pub enum Side {
    /// It answers a client.
    Server,
    /// It asks an upstream.
    Client,
}

/// How a request has ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// In the audit log's words.
    pub outcome: &'static str,
    /// Its JSON-RPC error's.
    pub code: Option<Code>,
}

/// A request under way. Dropping it ends it, by default as cancelled.
pub struct Operation {
    instruments: &'static Instruments,
    side: Side,
    method: &'static str,
    began: Instant,
    /// The second is the tenant.
    labels: Vec<KeyValue>,
    /// If it is sampled.
    span: Option<Box<Span>>,
    ending: Ending,
}

impl Operation {
    /// Its span continues the trace in `meta`, and is the parent there from now on.
    pub fn begin(
        side: Side,
        method: &'static str,
        tenant: &str,
        meta: &mut Object,
    ) -> Option<Self> {
        let instruments = INSTRUMENTS.get()?;
        let span = instruments.tracer.as_ref().map(|tracer| {
            let kind =
                if matches!(side, Side::Server) { SpanKind::Server } else { SpanKind::Client };
            tracer
                .span_builder(method)
                .with_kind(kind)
                .start_with_context(tracer, &context::parent(meta).unwrap_or_default())
        });
        span.as_ref().inspect(|span| context::inject(span.span_context(), meta));
        let mut labels = Vec::with_capacity(8);
        labels.extend([
            KeyValue::new("mcp.method.name", method),
            KeyValue::new("tenant", tenant.to_owned()),
        ]);
        let (span, ending) = (
            span.filter(Span::is_recording).map(Box::new),
            Ending { outcome: "cancelled", code: None },
        );
        Some(Self { instruments, side, method, began: Instant::now(), labels, span, ending })
    }

    /// Names its upstream, and a tool or prompt of that upstream's catalog.
    pub fn aim(&mut self, upstream: &str, name: Option<&str>) {
        self.labels.push(KeyValue::new("upstream", upstream.to_owned()));
        name.inspect(|name| self.name_target(name));
    }

    /// Names its tool or prompt.
    pub fn name_target(&mut self, name: &str) {
        let key = match self.method {
            method::CALL_TOOL => "gen_ai.tool.name",
            method::GET_PROMPT => "gen_ai.prompt.name",
            _ => return,
        };
        let name = clip(name);
        self.labels.push(KeyValue::new(key, name.to_owned()));
        if let Some(span) = &mut self.span {
            span.update_name(format!("{} {name}", self.method));
        }
    }

    /// Adds a fact to the span alone, where a caller's text does no harm.
    pub fn note(&mut self, key: &'static str, text: &str) {
        if let Some(span) = &mut self.span {
            span.set_attribute(KeyValue::new(key, clip(text).to_owned()));
        }
    }

    /// Ends it, and returns how long it took.
    pub fn end(mut self, ending: Ending) -> Duration {
        self.ending = ending;
        self.began.elapsed()
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        let Ending { outcome, code } = self.ending;
        let has_failed = !matches!(outcome, "ok" | "task" | "input_required" | "cancelled");
        // An upstream's own errors are no refusals.
        if has_failed
            && matches!(self.side, Side::Server)
            && !matches!(outcome, "error" | "tool_error")
        {
            self.instruments
                .refusals
                .add(1, &[self.labels[1].clone(), KeyValue::new("reason", outcome)]);
        }
        self.labels.push(KeyValue::new("outcome", outcome));
        self.labels.extend(match code {
            Some(Code(code)) if RESERVED_CODES.contains(&code) => {
                Some(KeyValue::new("error.type", code.to_string()))
            }
            _ => has_failed.then(|| KeyValue::new("error.type", outcome)),
        });
        self.instruments.durations[self.side as usize]
            .record(self.began.elapsed().as_secs_f64(), &self.labels);
        let Some(span) = &mut self.span else { return };
        span.set_attributes(self.labels.drain(..));
        span.set_attributes(
            code.map(|Code(code)| KeyValue::new("rpc.response.status_code", code.to_string())),
        );
        span.set_attributes(
            (self.method == method::CALL_TOOL)
                .then(|| KeyValue::new("gen_ai.operation.name", "execute_tool")),
        );
        if has_failed {
            // Not the error's message, which may quote the arguments.
            span.set_status(Status::error(outcome));
        }
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}
