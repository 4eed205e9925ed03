//! One run of a procedure. All that it knows is in its own variables, and ends with it.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};
use wyegate_config::{Action, Generation, Pattern, Procedure, Stage};
use wyegate_wire::{Json, meta};

use crate::reply::{self, Answer};
use crate::{Hear, Host, Setback};

const CUT_SHORT: &str = "The answer was cut short at the tool's token cap.";

/// What one step has yielded.
#[derive(Default)]
struct Output {
    text: String,
    /// A tool's structured content.
    data: Option<Value>,
    is_cut_short: bool,
}

pub(super) async fn procedure(
    procedure: &Procedure,
    arguments: JsonObject,
    host: &dyn Host,
    hear: Hear<'_>,
) -> Answer {
    let params = procedure.schema.admit(arguments).map_err(|why| reply::invalid(&why))?;
    let declared = procedure.schema.properties();
    let mut variables: Value =
        declared.filter_map(|(name, _)| Some((name, params.get(name)?.clone()))).collect();
    // Set last, so that no argument can pose as either.
    (variables["params"], variables["steps"]) = (params, json!({}));

    let (count, mut last) = (procedure.stages.len(), Output::default());
    for (index, Stage { name, action }) in procedure.stages.iter().enumerate() {
        let place = format!("Step {} of {count} ({name})", index + 1);
        if count > 1 {
            hear(&format!("{}[{place}]\n", if index == 0 { "" } else { "\n" }));
        }
        let done = match action {
            Action::Generate(settings) => generate(settings, &variables, host, hear).await,
            Action::Call(tool, arguments) => call(tool, arguments, &variables, host, hear).await,
        };
        last = done
            .map_err(|setback| if count > 1 { at_step(setback, &place, index) } else { setback })?;
        variables["steps"][name] = json!({ "text": last.text, "data": last.data });
    }
    let texts = [last.text].into_iter().chain(last.is_cut_short.then(|| CUT_SHORT.into()));
    let mut result = CallToolResult::success(texts.map(ContentBlock::text).collect());
    result.structured_content = last.data;
    Ok(result)
}

fn at_step(Setback { text, mut facts }: Setback, place: &str, earlier: usize) -> Setback {
    if earlier == 0 {
        return Setback { text: format!("{place} failed: {text}"), facts };
    }
    if let Some(facts) = facts.as_mut().and_then(Value::as_object_mut) {
        facts.insert("mayHaveRun".into(), true.into());
    }
    Setback { text: format!("{place} failed, after the earlier steps had run: {text}"), facts }
}

async fn generate(
    settings: &Generation,
    variables: &Value,
    host: &dyn Host,
    hear: Hear<'_>,
) -> Result<Output, Setback> {
    let unfit = |why| format!("The prompt cannot be made: {why}.");
    let system = settings.system.as_ref().map(|system| system.render(variables));
    let system = system.transpose().map_err(unfit)?;
    let prompt = settings.prompt.render(variables).map_err(unfit)?;
    let answer = host.generate(settings, system.as_deref(), &prompt, hear).await?;
    Ok(Output { text: answer.text, data: None, is_cut_short: answer.is_cut_short })
}

async fn call(
    tool: &str,
    arguments: &Pattern,
    variables: &Value,
    host: &dyn Host,
    hear: Hear<'_>,
) -> Result<Output, Setback> {
    let arguments = arguments
        .render(variables)
        .map_err(|why| format!("The arguments cannot be made: {why}."))?;
    let result = host.call(tool, arguments.unwrap_or_default().into(), hear).await?;
    let blocks = result.get("content").and_then(Json::items).unwrap_or_default();
    let texts = blocks.iter().filter_map(|block| {
        let block = block.object()?;
        block.text("text").or_else(|| block.object("resource")?.text("text"))
    });
    let text = texts.map(|text| text.to_string()).collect::<Vec<_>>().join("\n");
    if result.get("isError").is_some_and(Json::is_true) {
        let facts = result.object(meta::META).and_then(|own| own.get(meta::REFUSAL)?.decode());
        return Err(Setback { text, facts });
    }
    let data = result.get("structuredContent").and_then(Json::decode);
    Ok(Output { text, data, is_cut_short: false })
}
