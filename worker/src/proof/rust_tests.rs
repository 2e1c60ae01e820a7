//! Rust keeps tests in the same file as the code, so one file is split between the two patches.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const DEEPEST_MODULE: usize = 32;

/// The file's test items, without white space.
pub fn tests(source: &str) -> Vec<String> {
    Layout::of(source).tests.iter().map(|test| squeeze(&source[test.range.clone()])).collect()
}

/// Everything else, without white space.
pub fn code(source: &str) -> String {
    squeeze(&graft(source, ""))
}

/// `code_from`, with its test items replaced by those of `tests_from`.
pub fn graft(code_from: &str, tests_from: &str) -> String {
    let (target, mut donors) = (Layout::of(code_from), Layout::of(tests_from).tests);
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for test in &target.tests {
        let twin = donors.iter().position(|donor| (&donor.module, &donor.name) == (&test.module, &test.name));
        edits.push((
            test.range.clone(),
            twin.map(|index| tests_from[donors.remove(index).range].to_owned()).unwrap_or_default(),
        ));
    }
    for donor in donors {
        if let Some(&(_, end)) = target.module_ends.iter().find(|(module, _)| *module == donor.module) {
            edits.push((end..end, format!("\n{}\n", &tests_from[donor.range])));
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut grafted = code_from.to_owned();
    for (range, text) in edits.into_iter().rev() {
        grafted.replace_range(range, &text);
    }
    grafted
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Found from tokens alone: a full parser could be made to overflow the stack.
#[derive(Default)]
struct Layout {
    tests: Vec<Item>,
    module_ends: Vec<(String, usize)>,
}

struct Item {
    module: String,
    name: String,
    range: Range<usize>,
}

impl Layout {
    fn of(source: &str) -> Self {
        let mut layout = Self::default();
        if let Ok(tokens) = source.parse() {
            layout.scan(tokens, "", source.len(), source);
        }
        // The lexer keeps every source that it has seen, until told otherwise.
        proc_macro2::extra::invalidate_current_thread_spans();
        layout
    }

    fn scan(&mut self, tokens: TokenStream, module: &str, end: usize, source: &str) {
        self.module_ends.push((module.to_owned(), end));
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let Some(first) = rest.first() {
            if let [hash, bang, _, after @ ..] = rest
                && is(hash, '#')
                && is(bang, '!')
            {
                rest = after;
                continue;
            }
            let mut test = false;
            while let [hash, TokenTree::Group(attribute), after @ ..] = rest
                && is(hash, '#')
            {
                test |= marks_test(&source[attribute.span().byte_range()]);
                rest = after;
            }
            let item;
            (item, rest) = rest.split_at(item_length(rest));
            let Some(last) = item.last() else { return };
            let name = item
                .iter()
                .filter(|token| matches!(token, TokenTree::Ident(_)))
                .map(ToString::to_string)
                .collect::<Vec<_>>();
            if test {
                let range = first.span().byte_range().start..last.span().byte_range().end;
                self.tests.push(Item { module: module.to_owned(), name: name.join(" "), range });
            } else if let ([.., keyword, name], TokenTree::Group(body)) = (&name[..], last)
                && keyword == "mod"
                && module.matches('/').count() < DEEPEST_MODULE
            {
                self.scan(
                    body.stream(),
                    &format!("{module}/{name}"),
                    body.span_close().byte_range().start,
                    source,
                );
            }
        }
    }
}

/// An item ends at a semicolon, or at braces that neither a semicolon nor more of an expression follows.
fn item_length(tokens: &[TokenTree]) -> usize {
    let ends_at = |index: usize| match &tokens[index] {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => match tokens.get(index + 1) {
            Some(TokenTree::Punct(next)) => next.as_char() == '#',
            Some(TokenTree::Ident(next)) => next != "else" && next != "as",
            _ => true,
        },
        token => is(token, ';'),
    };
    (0..tokens.len()).find(|&index| ends_at(index)).map_or(tokens.len(), |index| index + 1)
}

fn marks_test(attribute: &str) -> bool {
    super::source::pattern!(r"^\[(cfg\(test\)|cfg\(all\(test,.*|((\w+::)*test|rstest)(\(.*)?)\]$")
        .is_match(&squeeze(attribute))
}

fn is(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_what_is_compiled_for_tests_alone_is_a_test() {
        let source = r##"//! 模块
            use a::{b, c};
            const S: &str = "#[cfg(test)] mod fake {}";
            #[cfg(not(test))] fn real() {}
            #[cfg(any(test, unix))] fn both() {}
            pub mod inner { /** 文档 */ #[tokio::test] async fn t() {} fn kept() {} }
            #[cfg(test)] use x::{y};
            #[cfg(test)] mod tests { fn a() { "}"; } }
            fn after() {}"##;
        assert_eq!(
            tests(source),
            [
                "/**文档*/#[tokio::test]asyncfnt(){}",
                "#[cfg(test)]usex::{y};",
                "#[cfg(test)]modtests{fna(){\"}\";}}"
            ]
        );
        assert!(code(source).ends_with("pubmodinner{fnkept(){}}fnafter(){}"));
    }

    fn file() -> impl Strategy<Value = String> {
        let item = prop_oneof![
            "fn [a-c]\\(\\) \\{ [0-9] \\}\n",
            "const [A-C]: T = T \\{ a: [0-9] \\};\n",
            "// [a-z两}]{0,5}\n",
            "#\\[test\\] fn t[a-c]\\(\\) \\{ [0-9] \\}\n",
            "#\\[cfg\\(test\\)\\]\nmod [a-b] \\{ fn f\\(\\) \\{ [0-9] \\} \\}\n",
        ];
        let items = || prop::collection::vec(item.clone(), 0..5).prop_map(|items| items.concat());
        (items(), items()).prop_map(|(outer, inner)| format!("mod inner {{\n{inner}}}\n{outer}"))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_graft_has_one_files_code_and_the_others_tests(a in file(), b in file()) {
            let sorted = |source: &str| { let mut tests = tests(source); tests.sort(); tests };
            prop_assert_eq!(code(&graft(&a, &b)), code(&a));
            prop_assert_eq!(sorted(&graft(&a, &b)), sorted(&b));
            prop_assert_eq!(graft(&a, &a), a);
        }

        #[test]
        fn no_text_causes_a_panic(a in "(\u{feff}|#!|#\\[test\\]|mod a|[{};两 \n]|//[/!]?|/\\*\\*|\\*/){0,12}") {
            prop_assert!(graft(&a, "").len() <= a.len());
        }
    }
}
