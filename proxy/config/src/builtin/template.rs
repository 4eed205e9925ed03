//! Templates, which are compiled at load. What is put into one is never evaluated.

use std::collections::HashSet;
use std::io;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use serde_json::Value;

use crate::reader::Reader;

const NAME: &str = "template";
/// Instructions for one rendering, so that a loop over an argument ends soon.
const FUEL: u64 = 200_000;
const LARGEST_TEXT: usize = 4 << 20;

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    // A line that holds only a tag leaves no blank line in the prompt.
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    environment
});

/// Text in Jinja's syntax.
pub struct Template(Environment<'static>);

/// JSON whose strings are templates.
pub enum Pattern {
    /// A string with text around its expressions.
    Text(Box<Template>),
    /// A string that is one expression, and so stands for a value of any type.
    Expression(String),
    /// A list.
    Items(Vec<Pattern>),
    /// An object.
    Members(Vec<(String, Pattern)>),
    /// Anything else.
    Fixed(Value),
}

/// What a template may refer to.
pub(super) struct Scope<'a> {
    pub(super) arguments: &'a [String],
    /// The steps before its own.
    pub(super) steps: &'a [String],
    pub(super) reader: &'a Reader<'a>,
}

impl Scope<'_> {
    /// Or a misspelt name would silently be empty.
    fn ensure_known(&self, used: HashSet<String>) -> Result<(), String> {
        let mut used = Vec::from_iter(used);
        used.sort();
        for path in &used {
            let has = |names: &[String], name: &str| names.iter().any(|own| own == name);
            let is_global = |name: &str| ENVIRONMENT.globals().any(|(own, _)| own == name);
            match path.split('.').collect::<Vec<_>>()[..] {
                ["steps", step, ..] if !has(self.steps, step) => {
                    return Err(format!("no earlier step is named `{step}`"));
                }
                ["steps" | "params", ..] => {}
                [name, ..] if !has(self.arguments, name) && !is_global(name) => {
                    return Err(format!(
                        "`{name}` is not among the `properties` of `input_schema`"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Template {
    pub(super) fn new(source: String, scope: &Scope) -> Result<Self, String> {
        let mut environment = ENVIRONMENT.clone();
        environment.add_template_owned(NAME, source).map_err(mistake)?;
        let used = environment.get_template(NAME).map_err(mistake)?.undeclared_variables(true);
        scope.ensure_known(used)?;
        Ok(Self(environment))
    }

    /// The text for these `variables`, or why there is none.
    pub fn render(&self, variables: &Value) -> Result<String, String> {
        let mut text = Capped(Vec::new());
        let template = self.0.get_template(NAME).map_err(failure)?;
        template.render_captured_to(Serde(variables), &mut text).map_err(failure)?;
        String::from_utf8(text.0).map_err(|error| error.to_string())
    }
}

impl Pattern {
    pub(super) fn new(json: &Value, scope: &Scope) -> Result<Self, String> {
        Ok(match json {
            Value::String(text) => {
                let text = scope.reader.expand(text)?.text;
                let inner = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
                match inner.filter(|inner| !inner.contains("}}")) {
                    Some(inner) => {
                        let compiled = ENVIRONMENT.compile_expression(inner).map_err(mistake)?;
                        scope.ensure_known(compiled.undeclared_variables(true))?;
                        Self::Expression(inner.to_owned())
                    }
                    None => Self::Text(Template::new(text, scope)?.into()),
                }
            }
            Value::Array(items) => Self::Items(
                items.iter().map(|item| Self::new(item, scope)).collect::<Result<_, _>>()?,
            ),
            Value::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, member)| Ok((key.clone(), Self::new(member, scope)?)));
                Self::Members(members.collect::<Result<_, String>>()?)
            }
            other => Self::Fixed(other.clone()),
        })
    }

    /// The value for these `variables`. What is undefined is left out.
    pub fn render(&self, variables: &Value) -> Result<Option<Value>, String> {
        Ok(Some(match self {
            Self::Text(template) => template.render(variables)?.into(),
            Self::Expression(source) => {
                let expression = ENVIRONMENT.compile_expression(source).map_err(failure)?;
                let value = expression.eval(Serde(variables)).map_err(failure)?;
                if value.is_undefined() {
                    return Ok(None);
                }
                serde_json::to_value(value).map_err(|error| error.to_string())?
            }
            Self::Items(items) => {
                let items = items.iter().filter_map(|item| item.render(variables).transpose());
                items.collect::<Result<_, _>>()?
            }
            Self::Members(members) => {
                let members = members.iter().filter_map(|(key, member)| {
                    Some(member.render(variables).transpose()?.map(|value| (key.clone(), value)))
                });
                members.collect::<Result<_, _>>()?
            }
            Self::Fixed(value) => value.clone(),
        }))
    }
}

fn mistake(error: Error) -> String {
    let (line, why) = (error.line().unwrap_or(1), error.detail().unwrap_or("it is not valid"));
    format!("in line {line} of this template: {why}")
}

/// A caller reads it, so it has none of the template's own text.
fn failure(error: Error) -> String {
    match error.kind() {
        ErrorKind::WriteFailure => format!("its text is over {LARGEST_TEXT} bytes"),
        ErrorKind::OutOfFuel => format!("it takes over {FUEL} operations"),
        kind => format!("{kind} in line {}", error.line().unwrap_or(1)),
    }
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_TEXT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
