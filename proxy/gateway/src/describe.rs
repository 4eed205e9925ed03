//! What an endpoint says of itself, in `initialize` and in `server/discover`.

use wyegate_policy::Target;
use wyegate_wire::{Capabilities, Json, meta};

use crate::Visit;
use crate::namespace::Section;

/// An upstream can appear at any time, and a client cannot be told of a new capability.
const EVERYTHING: &str = concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}"#,
);

/// An endpoint, as one caller finds it.
#[derive(Debug)]
pub struct Description {
    /// Its name and version.
    pub info: Json,
    /// Its capabilities.
    pub capabilities: Json,
    /// The instructions of the upstreams that the caller may use.
    pub instructions: Option<Json>,
}

impl Visit {
    /// Describes the proxy at `/mcp`, and the upstream itself at `/mcp/{upstream}`.
    pub async fn describe(&self) -> Description {
        let view = self.settled_view().await;
        let mut sections = view
            .sections()
            .filter(|section| self.permit(&section.upstream, Target::Upstream).is_some());
        if !self.endpoint.is_merged()
            && let Some(section) = sections.next()
        {
            let server = section.catalog.server();
            return Description {
                info: server.info.clone().unwrap_or_else(meta::own_info),
                capabilities: Capabilities::declared(server.capabilities.clone()).to_json(),
                instructions: server.instructions.as_deref().map(Json::from),
            };
        }
        let chapters: Vec<String> = sections.filter_map(|section| self.chapter(section)).collect();
        Description {
            info: meta::own_info(),
            capabilities: Json::literal(EVERYTHING),
            instructions: (!chapters.is_empty()).then(|| chapters.join("\n\n").as_str().into()),
        }
    }

    /// One upstream's instructions, under a heading that tells a model what its names became.
    fn chapter(&self, section: &Section) -> Option<String> {
        let text = section
            .catalog
            .server()
            .instructions
            .as_deref()
            .filter(|text| !text.trim().is_empty())?;
        let settings = section.upstream.settings();
        if !section.is_prefixed {
            return Some(format!("# {}\n\n{text}", settings.name));
        }
        let names =
            self.endpoint.naming.template.replace("{upstream}", &settings.prefix.replace('.', "_"));
        Some(format!("# {} (its tools and prompts are named {names})\n\n{text}", settings.name))
    }
}
