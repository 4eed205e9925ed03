//! Turns JSON with comments into YAML in which every value keeps its line and column.

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

/// Replaces JSON's comments with spaces. Trailing commas can stay, since YAML accepts them.
pub fn blank_json_comments(text: &str) -> String {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut yaml, mut copied) = (String::with_capacity(text.len()), 0);
    while let Ok(Some(token)) = scanner.scan() {
        let (start, end) = (scanner.token_start(), scanner.token_end());
        let written = &text[start..end];
        let replaced: String = match token {
            // A bare word means that the text is YAML, in which `//` is a part of many values.
            Token::Word(_) => break,
            Token::CommentLine(_) | Token::CommentBlock(_) => {
                written.chars().map(|c| if c == '\n' { c } else { ' ' }).collect()
            }
            _ if written.starts_with('"') && written.contains(needs_yaml_escape) => {
                let escape = |c: char| match needs_yaml_escape(c) {
                    true => format!("\\u{:04x}", u32::from(c)),
                    false => c.to_string(),
                };
                written.chars().map(escape).collect()
            }
            _ => continue,
        };
        yaml.extend([&text[copied..start], &replaced]);
        copied = end;
    }
    yaml + &text[copied..]
}

/// Whether JSON allows the character unescaped in a string, while YAML needs an escape.
fn needs_yaml_escape(c: char) -> bool {
    matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::blank_json_comments;

    #[test]
    fn comments_become_spaces_so_that_positions_stay() {
        assert_eq!(blank_json_comments("{/* a\nb */\"k\": 1}"), "{    \n    \"k\": 1}");
    }

    #[test]
    fn slashes_in_yaml_values_are_kept() {
        assert_eq!(blank_json_comments("url: http://host/mcp"), "url: http://host/mcp");
    }
}
