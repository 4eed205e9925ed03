//! An upstream's `expose`: what of it exists for anybody, by exact names.

use schemars::JsonSchema;
use serde::Deserialize;
use wyegate_policy::Exposure;

use super::rule::{List, list, words};
use crate::file::Value;
use crate::reader::{Checked, Reader};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExposeFile {
    #[serde(deserialize_with = "list")]
    tools: List,
    except_tools: Vec<Value>,
    except_folded_tools: Vec<Value>,
    prompts: Option<Value>,
    resources: Option<Value>,
}

pub(super) fn read(file: &ExposeFile, reader: &Reader) -> Checked<Exposure> {
    let listed = file.tools.iter().flat_map(|list| &list.value);
    let all = listed.chain(&file.except_tools).chain(&file.except_folded_tools);
    for name in all.filter(|name| name.value.contains('*')) {
        reader.warn(reader.error(name, "`*` is no wildcard here: an entry is a tool's whole name"));
    }
    let folded: Vec<String> = reader.words(&file.except_folded_tools)?;
    Ok(Exposure {
        only_tools: words(&file.tools, reader)?,
        except_tools: reader.words(&file.except_tools)?,
        except_folded_tools: folded.iter().map(|name| Exposure::fold(name)).collect(),
        hides_prompts: reader.flag(&file.prompts)? == Some(false),
        hides_resources: reader.flag(&file.resources)? == Some(false),
    })
}
