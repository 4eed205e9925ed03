//! Skills over MCP: as tools, as prompts and as resources.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, Prompt, PromptMessage, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ResourceTemplate, Role,
    ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::inbox::Inbox;
use super::library::Library;
use super::skill::Skill;
use super::{Skills, folder, front_matter, tools};
use crate::{Hosting, reply};

const UNREADABLE: &str = "The folder of skills cannot be read. Tell the gateway's operator.";
const SCHEME: &str = "skill://";
const MARKDOWN: &str = "text/markdown";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

pub(crate) struct Server(pub(super) Arc<Skills>);

impl Server {
    /// A folder that has gone must not pass for an empty one.
    fn readable(&self) -> Result<Arc<Library>, ErrorData> {
        let library = Some(self.0.library()).filter(|library| library.folder.is_some());
        library.ok_or_else(|| ErrorData::internal_error(UNREADABLE, None))
    }

    fn listed<T>(&self, item: impl Fn(&Arc<Skill>) -> T) -> Result<Vec<T>, ErrorData> {
        let library = self.readable()?;
        Ok(library.skills[..library.listed].iter().map(item).collect())
    }

    /// Does `work` off the threads that serve requests. `None` stands for what does not exist.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Skills, &Library) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let skills = self.0.clone();
        tokio::task::spawn_blocking(move || work(&skills, &skills.library())).await.ok()?
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_tools();
        reply::server("wyegate-skills", capabilities.build())
    }

    async fn list_tools(&self, _: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        let mut all = tools::definitions();
        all.extend(self.0.inbox.iter().flat_map(|_| Inbox::definitions()));
        Ok(ListToolsResult::with_all_items(all))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (user, tool) = (Hosting::of(&context)?.user().clone(), request.name);
        let arguments = request.arguments.unwrap_or_default();
        let answer = self.on_disk(move |skills, library| match &skills.inbox {
            Some(inbox) if Inbox::has(&tool) => Some(inbox.call(&tool, arguments, &user)),
            _ if library.folder.is_none() => Some(Err(UNREADABLE.to_owned().into())),
            _ => tools::call(library, &tool, arguments),
        });
        let answer = answer.await.ok_or_else(|| ErrorData::invalid_params("Unknown tool", None))?;
        Ok(reply::conclude(answer).into())
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        let prompt = |skill: &Arc<Skill>| Prompt::new(&skill.name, Some(&skill.description), None);
        Ok(ListPromptsResult::with_all_items(self.listed(prompt)?))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        self.readable()?;
        let prompt = self.on_disk(move |_, library| {
            let skill = library.get(&request.name)?;
            let text = folder::text(&library.file(skill, "SKILL.md").ok()?).ok()?;
            let message = PromptMessage::new_text(Role::User, front_matter::split(&text)?.1.trim());
            Some(GetPromptResult::new(vec![message]).with_description(&skill.description))
        });
        Ok(prompt.await.ok_or_else(|| ErrorData::invalid_params("Unknown prompt", None))?.into())
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        let resource = |skill: &Arc<Skill>| {
            Resource::new(uri(skill, "SKILL.md"), &skill.name)
                .with_description(&skill.description)
                .with_mime_type(MARKDOWN)
        };
        Ok(ListResourcesResult::with_all_items(self.listed(resource)?))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let template = ResourceTemplate::new(format!("{SCHEME}{{name}}/{{+file}}"), "skill-file");
        let template = template.with_description("One of a skill's files");
        Ok(ListResourceTemplatesResult::with_all_items(vec![template]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.readable()?;
        let data = serde_json::json!({ "uri": request.uri });
        let found = self.on_disk(move |_, library| {
            let path = percent_decode_str(request.uri.strip_prefix(SCHEME)?).decode_utf8().ok()?;
            let (name, file) = path.split_once('/')?;
            // Policy has judged this spelling, so a looser one must not find the same file.
            let skill =
                library.get(name).filter(|skill| skill.name == name && !file.starts_with('.'))?;
            Some(contents(skill, file, &library.file(skill, file).ok()?))
        });
        let missing = || ErrorData::resource_not_found("Resource not found", Some(data));
        Ok(ReadResourceResult::new(vec![found.await.ok_or_else(missing)?]).into())
    }

    fn accepted_subscription_filter(
        &self,
        wanted: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(wanted.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut library = self.0.library.subscribe();
        let tell = async {
            while library.changed().await.is_ok() {
                _ = context.sink().notify_prompt_list_changed().await;
                _ = context.sink().notify_resource_list_changed().await;
            }
        };
        tokio::select! {
            () = tell => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }
}

fn uri(skill: &Skill, file: &str) -> String {
    format!("{SCHEME}{}", utf8_percent_encode(&format!("{}/{file}", skill.name), ESCAPED))
}

/// One of a skill's files as a resource.
pub(super) fn contents(skill: &Skill, file: &str, bytes: &[u8]) -> ResourceContents {
    let uri = uri(skill, file);
    match folder::text(bytes) {
        Ok(text) if file.ends_with(".md") => {
            ResourceContents::text(text, uri).with_mime_type(MARKDOWN)
        }
        Ok(text) => ResourceContents::text(text, uri).with_mime_type("text/plain"),
        Err(_) => ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri)
            .with_mime_type("application/octet-stream"),
    }
}
