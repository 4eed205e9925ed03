//! The server of an upstream's `tools`.

mod progress;
mod run;

use std::fmt::Write;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, JsonObject, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::json;
use wyegate_config::{ModelTool, Work, Workflow};

use crate::reply::{self, Answer};
use crate::{Hear, Host, Hosting};

pub(crate) struct ModelTools(pub(crate) Arc<[ModelTool]>);

/// The arguments of a tool that has `workflows`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    workflow_name: String,
    params: Option<JsonObject>,
}

impl ServerHandler for ModelTools {
    fn get_info(&self) -> ServerConfig {
        reply::server("wyegate-tools", ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.iter().map(definition).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.0.iter().find(|tool| tool.name == request.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("Unknown tool", None))?;
        let (host, arguments) = (Hosting::of(&context)?, request.arguments.unwrap_or_default());
        let (transcript, reports) = progress::report(&context);
        let work = async move { call(tool, arguments, host, &|piece| transcript.add(piece)).await };
        let done = context.ct.run_until_cancelled(async { tokio::join!(work, reports).0 }).await;
        Ok(reply::conclude(done.unwrap_or_else(|| Err("Cancelled.".to_owned().into()))).into())
    }
}

async fn call(tool: &ModelTool, arguments: JsonObject, host: &dyn Host, hear: Hear<'_>) -> Answer {
    let workflows = match &tool.work {
        Work::One(procedure) => return run::procedure(procedure, arguments, host, hear).await,
        Work::Workflows(workflows) => workflows,
    };
    let Choice { workflow_name, params } = reply::arguments(arguments)?;
    let Some(workflow) = workflows.iter().find(|workflow| workflow.name == workflow_name) else {
        let names = names(workflows).join(", ");
        return Err(reply::invalid(&format!("`workflow_name` is not one of {names}")));
    };
    run::procedure(&workflow.procedure, params.unwrap_or_default(), host, hear).await
}

fn names(workflows: &[Workflow]) -> Vec<&str> {
    workflows.iter().map(|workflow| workflow.name.as_str()).collect()
}

fn definition(tool: &ModelTool) -> Tool {
    let mut description = tool.description.clone();
    let schema = match &tool.work {
        Work::One(procedure) => procedure.schema.json.clone(),
        // Models' APIs take no `oneOf` at the top of a schema, so each one's is told in words.
        Work::Workflows(workflows) => {
            description.push_str("\n\nWorkflows, each with the schema of its `params`:");
            for Workflow { name, description: about, procedure } in workflows {
                let (about, schema) =
                    (about.as_deref().unwrap_or(""), json!(procedure.schema.json));
                _ = write!(description, "\n- {name}: {} {schema}", about.trim());
            }
            rmcp::model::object(json!({
                "type": "object",
                "properties": {
                    "workflow_name": { "type": "string", "enum": names(workflows) },
                    "params": { "type": "object", "description": "The workflow's own arguments." },
                },
                "required": ["workflow_name"],
                "additionalProperties": false,
            }))
        }
    };
    Tool::new(tool.name.clone(), description, schema)
        .with_annotations(ToolAnnotations::new().read_only(!tool.calls_tools()))
}
