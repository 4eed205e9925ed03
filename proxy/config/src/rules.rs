//! `access_grants` and `function_name_filter_list`, compiled into policy rules.

use serde_saphyr::Spanned;
use wyegate_policy::{AccessGrant, Audience, Permission, PrincipalType, Rules, ToolFilter};

use crate::diagnostic::UNQUOTED_TAG;
use crate::file::{self, FilterList, Name, Value};
use crate::reader::{Checked, Reader};

pub(crate) fn read(
    name: &Name,
    file: &file::Upstream,
    has_auth: bool,
    reader: &Reader,
) -> Checked<Rules> {
    let grants = file.access_grants.as_deref();
    let audience = match (has_auth, grants) {
        (false, None) => Audience::everyone(),
        // Even an empty list means "nobody", which cannot be honoured without knowing who calls.
        (false, Some(grants)) => {
            let at = grants.first().map_or(&name.0, |grant| &grant.principal_type);
            return Err(
                reader.error(at, "`access_grants` needs `auth`: without it nobody has a name")
            );
        }
        (true, None | Some([])) => {
            reader.warn(
                reader.error(&name.0, "with no `access_grants`, nobody may use this upstream"),
            );
            Audience::default()
        }
        (true, Some(grants)) => {
            grants.iter().map(|entry| grant(entry, reader)).collect::<Checked<_>>()?
        }
    };
    let filter = file.function_name_filter_list.as_ref().map(|list| filter(list, reader));
    Ok(Rules { audience, filter: filter.transpose()?.unwrap_or_default() })
}

fn grant(file: &file::Grant, reader: &Reader) -> Checked<AccessGrant> {
    let types = [
        ("user", PrincipalType::User),
        ("group", PrincipalType::Group),
        ("anyone", PrincipalType::Anyone),
    ];
    let permissions = [("read", Permission::Read), ("write", Permission::Write)];
    let grant = AccessGrant {
        principal_type: reader.one_of(&file.principal_type, &types)?,
        principal_id: reader.text(&file.principal_id)?,
        permission: reader.one_of(&file.permission, &permissions)?,
    };
    if let Some(why) = grant.why_void() {
        reader.warn(reader.error(&file.principal_type, format!("this grant admits nobody: {why}")));
    }
    Ok(grant)
}

fn filter(list: &Spanned<FilterList>, reader: &Reader) -> Checked<ToolFilter> {
    let text = |value: &Value| {
        if reader.follows_bang(value) {
            return Err(reader.error(value, UNQUOTED_TAG));
        }
        let text = reader.text(value)?;
        if text.contains('*') {
            let warning = "`*` is no wildcard here: an entry matches the end of a tool's name";
            reader.warn(reader.error(value, warning));
        }
        Checked::Ok(text)
    };
    match &list.value {
        FilterList::Joined(joined) => {
            let value = Spanned::new(joined.clone(), list.referenced, list.defined);
            Ok(ToolFilter::new(text(&value)?.split(',')))
        }
        FilterList::Items(items) => {
            let items = items.iter().map(text).collect::<Checked<Vec<_>>>()?;
            Ok(ToolFilter::new(items.iter().map(String::as_str)))
        }
    }
}
