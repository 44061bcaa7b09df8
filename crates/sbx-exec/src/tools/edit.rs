//! Changes to text, as pure functions.

use memchr::memmem::find;

use super::Edit;

/// `content`, with the line endings of the file that it replaces.
pub(super) fn like(old: Option<&[u8]>, content: &str) -> Vec<u8> {
    if old.is_some_and(is_crlf) { with_crlf(content) } else { content.into() }
}

/// `text` after every edit, or why one of them cannot be made.
pub(super) fn apply(mut text: Vec<u8>, edits: &[Edit]) -> Result<Vec<u8>, String> {
    if edits.is_empty() {
        return Err("there are no edits; give one or more".into());
    } else if text.contains(&0) {
        return Err("it is a binary file; change it with the shell".into());
    }
    let is_crlf = is_crlf(&text);
    for (number, Edit { old, new }) in (1..).zip(edits) {
        let fail = |problem: &str| Err(format!("edit {number} {problem}; the file is unchanged"));
        if old.is_empty() {
            return fail("has an empty `old`; give the text to replace");
        }
        // Models write `\n`, whatever the file has. A file of mixed endings may match either way.
        let spellings = if is_crlf {
            [with_crlf(old), old.clone().into()]
        } else {
            [old.clone().into(), with_crlf(old)]
        };
        let Some((old, start)) = spellings.iter().find_map(|it| Some((it, find(&text, it)?)))
        else {
            return fail("did not match; read the file again, and copy the text exactly");
        };
        if find(&text[start + 1..], old).is_some() {
            return fail("is ambiguous; add the lines around it until it matches once");
        }
        text.splice(
            start..start + old.len(),
            if is_crlf { with_crlf(new) } else { new.clone().into() },
        );
    }
    Ok(text)
}

/// Whether most lines end in CRLF.
fn is_crlf(text: &[u8]) -> bool {
    2 * memchr::memmem::find_iter(text, b"\r\n").count() > memchr::memchr_iter(b'\n', text).count()
}

fn with_crlf(text: &str) -> Vec<u8> {
    text.replace("\r\n", "\n").replace('\n', "\r\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edits: &[(&str, &str)]) -> Result<String, String> {
        let edits: Vec<_> = edits
            .iter()
            .map(|(old, new)| Edit { old: (*old).into(), new: (*new).into() })
            .collect();
        apply(text.into(), &edits).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn each_edit_must_match_once() {
        assert_eq!(edited("a b", &[("a", "c"), ("c b", "d")]).unwrap(), "d");
        assert!(
            edited("a b", &[("a", "c"), ("a", "d")]).unwrap_err().contains("edit 2 did not match")
        );
        assert!(edited("aaa", &[("aa", "b")]).unwrap_err().contains("is ambiguous"));
        assert!(edited("a", &[("", "b")]).is_err());
    }

    #[test]
    fn line_endings_stay() {
        assert_eq!(edited("a\r\nb\r\n", &[("a\nb", "c\nd\ne")]).unwrap(), "c\r\nd\r\ne\r\n");
        assert_eq!(edited("a\r\nb\r\n", &[("\nb", "\nc")]).unwrap(), "a\r\nc\r\n");
        assert_eq!(edited("a\nb\n", &[("b", "c\nd")]).unwrap(), "a\nc\nd\n");
        assert_eq!(like(Some(b"a\r\n"), "b\nc\r\n"), b"b\r\nc\r\n");
    }
}
