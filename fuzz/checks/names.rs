//! Checks the handling of names. Each line of the input is used as a tool's name, a header's value
//! and a resource's URI.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use url::Url;
use wyegate_gateway::tool_names;
use wyegate_policy::{
    CatalogItemKind, GlobList, NamingScheme, RuleEffect, RuleItemPatterns, ToolRenames, unmap_uri,
};
use wyegate_wire::header;

static TEAM_FOLDER: LazyLock<RuleItemPatterns> = LazyLock::new(|| {
    RuleItemPatterns::new([None, None, Some(GlobList::new(["file:///team/*"]).unwrap())])
});

pub(super) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let lines: BTreeSet<&str> = text.split('\n').collect();
    assert_distinct_published_names(lines.iter().copied().collect());
    for line in lines {
        let headers = HeaderMap::from_iter([(header::NAME, header::encode(line))]);
        assert_eq!(header::decode(&headers, &header::NAME).as_deref(), Some(line));
        let mapped = format!("wyegate://up/{line}");
        assert_eq!(unmap_uri(&mapped), Some(("up", line.to_owned())));
        _ = unmap_uri(line);
        assert_patterns_cover_resolved_path(line);
    }
}

fn assert_distinct_published_names(names: Vec<&str>) {
    let naming = NamingScheme { template: "{upstream}__{name}".into(), max_length: 24 };
    let upstreams = [("a", "a", names.clone()), ("a__b", "a__b", names.clone())];
    let published = tool_names(&naming, &ToolRenames::default(), &upstreams).concat();

    assert!(
        published.iter().all(|name| name.len() <= 24 && name.chars().all(NamingScheme::is_safe))
    );
    let folded: HashSet<_> = published.iter().map(|name| name.replace('-', "_")).collect();
    assert_eq!(folded.len(), 2 * names.len());
}

/// Asserts that a grant of the folder covers nothing that a server would find outside it, and that
/// a denial covers all that a server would find inside.
fn assert_patterns_cover_resolved_path(uri: &str) {
    let [is_granted, is_denied] = [RuleEffect::Grant, RuleEffect::Denial]
        .map(|effect| TEAM_FOLDER.has("up", CatalogItemKind::Resource, uri, effect));
    assert!(is_denied || !is_granted);
    let Some(url) = Url::parse(uri).ok().filter(|url| url.scheme() == "file") else { return };
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    match segments[..] {
        ["team"] => {}
        ["team", ..] => assert!(is_denied, "{uri:?} escapes a denial"),
        _ => assert!(!is_granted, "{uri:?} leads out of a grant"),
    }
}
