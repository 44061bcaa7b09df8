//! Characters that pass for ASCII.

use unicode_normalization::UnicodeNormalization;

const LOOK_ALIKES: &str = "аеорсухіјѕԁһӏкмтгԛԝАВЕКМНОРСТХІЈЅαονριυκΑΒΕΖΗΙΚΜΝΟΡΤΥΧɡı‐‑‒–—−";
const LOOKS_LIKE: &str = "aeopcyxijsdhlkmtrqwABEKMHOPCTXIJSaovpiukABEZHIKMNOPTYXgi------";

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// What `word` looks like, if it is ASCII in disguise. A word in another script is not.
pub(crate) fn undisguise(word: &str) -> Option<String> {
    if word.is_ascii() {
        return None;
    }
    let fold = |character: char| match LOOK_ALIKES.chars().position(|it| it == character) {
        Some(at) => LOOKS_LIKE.as_bytes()[at].into(),
        None if character.is_whitespace() => ' ',
        None => character,
    };
    let plain: String = word.nfkc().filter(|it| !is_invisible(*it)).map(fold).collect();
    plain.is_ascii().then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_disguises_are_undone() {
        assert_eq!(LOOK_ALIKES.chars().count(), LOOKS_LIKE.len());
        assert_eq!(undisguise("ｒ\u{200b}м\u{a0}–rf").as_deref(), Some("rm -rf"));
        assert_eq!((undisguise("café"), undisguise("привет")), (None, None));
    }
}
