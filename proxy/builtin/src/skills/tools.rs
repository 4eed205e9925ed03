//! The tools that find and show skills.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder;
use super::library::{Library, Match, Way};
use super::server::contents;
use super::skill::{self, Skill};
use crate::Setback;
use crate::rank::LONGEST_QUERY;
use crate::reply::{self, Answer};

/// The tool that finds a skill and loads it.
pub const APPLY_TOOL: &str = "skill_apply";
const LIST: &str = "skill_list";
const VIEW: &str = "skill_view";
const ROUTE: &str = "skill_route";
const RULES: &str = "routing_rules";

const LONGEST_PAGE: usize = 200;
const MOST_MATCHES: usize = 50;
const USUAL_MATCHES: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArguments {
    /// Only skills in this category, or in one within it.
    category: Option<String>,
    /// Only skills with this tag.
    tag: Option<String>,
    /// Only skills whose name or description has this text.
    query: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// How many skills to return; 50 by default.
    #[schemars(range(min = 1, max = LONGEST_PAGE))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ViewArguments {
    /// The skill's name.
    name: String,
    /// One of the skill's `files`, to get in place of its text.
    file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RouteArguments {
    /// The user's request, or a skill's name.
    #[schemars(length(max = LONGEST_QUERY))]
    query: String,
    /// How many matches to return; 5 by default.
    #[schemars(range(min = 1, max = MOST_MATCHES))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyArguments {
    /// The user's request, or a skill's name.
    #[schemars(length(max = LONGEST_QUERY))]
    query: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
struct NoArguments {}

pub(super) fn definitions() -> Vec<Tool> {
    vec![
        reply::tool::<ApplyArguments>(
            APPLY_TOOL,
            "Finds the skill that fits a request, and returns its instructions to follow. It looks \
            by name, then by trigger, then in the descriptions, and says if nothing fits.",
            true,
        ),
        reply::tool::<ListArguments>(
            LIST,
            "Lists skills with their descriptions, categories and tags, a page at a time.",
            true,
        ),
        reply::tool::<ViewArguments>(
            VIEW,
            "Returns a skill's full text and the names of its files, or one of those files.",
            true,
        ),
        reply::tool::<RouteArguments>(
            ROUTE,
            "Ranks the skills that match a request, without loading any.",
            true,
        ),
        reply::tool::<NoArguments>(
            RULES,
            "Returns the rules that lead from triggers to skills.",
            true,
        ),
    ]
}

/// It reads from the disk. `None` if `tool` is not one of these.
pub(super) fn call(library: &Library, tool: &str, arguments: JsonObject) -> Option<Answer> {
    Some(match tool {
        APPLY_TOOL => reply::arguments(arguments).and_then(|own| apply(library, own)),
        LIST => reply::arguments(arguments).map(|own| list(library, own)),
        VIEW => reply::arguments(arguments).and_then(|own| view(library, own)),
        ROUTE => reply::arguments(arguments).and_then(|own| route(library, own)),
        RULES => reply::arguments(arguments).map(|NoArguments {}| rules(library)),
        _ => return None,
    })
}

fn list(library: &Library, arguments: ListArguments) -> CallToolResult {
    let ListArguments { category, tag, query, cursor, limit } = arguments;
    // Models fill in what they do not need with empty strings.
    let [category, tag, query] =
        [category, tag, query].map(|text| text.unwrap_or_default().trim().to_lowercase());
    let is_in_category = |skill: &Skill| {
        let own = skill.category.as_deref().unwrap_or_default().to_lowercase();
        own.strip_prefix(&category).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mentions = |text: &String| text.to_lowercase().contains(&query);
    let skills = library.skills.iter().filter(|skill| {
        (category.is_empty() || is_in_category(skill))
            && (tag.is_empty() || skill.tags.iter().any(|own| own.to_lowercase() == tag))
            && (query.is_empty() || mentions(&skill.name) || mentions(&skill.description))
    });
    let skills: Vec<_> = skills.collect();
    // A cursor is a name, so an edit between two pages makes no other skill repeat or go missing.
    let after = skill::key(&cursor.unwrap_or_default());
    let rest = &skills[skills.partition_point(|skill| skill::key(&skill.name) <= after)..];
    let page = &rest[..rest.len().min(limit.unwrap_or(50).clamp(1, LONGEST_PAGE))];
    CallToolResult::structured(json!({
        "skills": page.iter().map(|skill| skill.summary()).collect::<Value>(),
        "total": skills.len(),
        "next_cursor": page.last().filter(|_| page.len() < rest.len()).map(|skill| &skill.name),
    }))
}

fn view(library: &Library, ViewArguments { name, file }: ViewArguments) -> Answer {
    let skill = library.get(&name).ok_or_else(|| format!("There is no skill `{name:.100}`."))?;
    let Some(file) = file.filter(|file| !file.is_empty()) else {
        return Ok(CallToolResult::structured(whole(library, skill)?));
    };
    let bytes = library.file(skill, &file).map_err(|error| unreadable(&file, &error))?;
    Ok(CallToolResult::success(vec![match folder::text(&bytes) {
        Ok(text) => ContentBlock::text(text),
        Err(_) => ContentBlock::resource(contents(skill, &file, &bytes)),
    }]))
}

fn route(library: &Library, RouteArguments { query, limit }: RouteArguments) -> Answer {
    reply::ensure_within("query", &query, LONGEST_QUERY)?;
    let matches = library.matches(&query, limit.unwrap_or(USUAL_MATCHES).clamp(1, MOST_MATCHES));
    Ok(CallToolResult::structured(json!({ "matches": brief(&matches) })))
}

fn apply(library: &Library, ApplyArguments { query }: ApplyArguments) -> Answer {
    reply::ensure_within("query", &query, LONGEST_QUERY)?;
    let mut matches = library.matches(&query, USUAL_MATCHES + 1);
    let fitting = matches.iter().position(|found| !matches!(found.by, Way::Search(_, false)));
    let mut result = match fitting.map(|place| matches.remove(place)) {
        Some(Match { skill, by }) => explained(whole(library, skill)?, &by),
        None => json!({ "message": "No skill fits this request. Go on without one." }),
    };
    (result["found"], result["other_matches"]) = (fitting.is_some().into(), brief(&matches));
    Ok(CallToolResult::structured(result))
}

fn rules(library: &Library) -> CallToolResult {
    let text = Some(&*library.router.text).filter(|text| !text.trim().is_empty());
    CallToolResult::success(vec![ContentBlock::text(text.unwrap_or("There are no routing rules."))])
}

fn whole(library: &Library, skill: &Skill) -> Result<Value, Setback> {
    let text = library.file(skill, "SKILL.md").and_then(|bytes| folder::text(&bytes));
    let mut whole = skill.summary();
    whole["content"] = text.map_err(|error| unreadable(&skill.name, &error))?.into();
    whole["files"] = library.files(skill).into();
    Ok(whole)
}

fn brief(matches: &[Match]) -> Value {
    let brief = |Match { skill, by }: &Match| {
        explained(json!({ "name": skill.name, "description": skill.description }), by)
    };
    matches.iter().map(brief).collect()
}

fn explained(mut skill: Value, by: &Way) -> Value {
    match *by {
        Way::Name => skill["found_by"] = "name".into(),
        Way::Trigger(trigger) => {
            (skill["found_by"], skill["trigger"]) = ("trigger".into(), trigger.into())
        }
        Way::Search(score, _) => {
            let score = (f64::from(score) * 1000.0).round() / 1000.0;
            (skill["found_by"], skill["score"]) = ("search".into(), score.into());
        }
    }
    skill
}

fn unreadable(name: &str, error: &std::io::Error) -> Setback {
    format!("`{name:.200}` cannot be read: {}.", folder::describe(error)).into()
}
