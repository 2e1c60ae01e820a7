//! Finding what was uploaded with a post. Anyone can write an address, so only the host's own count.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::objects::Post;
use crate::files::MOST_FILES;

const OLD_PICTURES: &str = "https://user-images.githubusercontent.com/";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Upload {
    pub name: String,
    pub url: String,
}

/// Ends with a slash.
pub fn site_of(api: &Url) -> Option<Url> {
    let path = api.path().trim_end_matches('/');
    let root = path.strip_suffix("/api/v3").or(path.strip_suffix("/api/v1"));
    let mut site = api.join(&format!("{}/", root.unwrap_or(path))).ok()?;
    if let Some(host) = api.host_str()?.strip_prefix("api.").filter(|_| root.is_none()) {
        site.set_host(Some(host)).ok()?;
    }
    Some(site)
}

pub fn of(post: &Post, site: &Url) -> Vec<Upload> {
    let listed = post.assets.iter().flatten().filter_map(|asset| {
        Some(Upload { name: asset.name.clone(), ..at(&asset.browser_download_url, site)? })
    });
    listed.chain(linked(post.body(), site)).take(2 * MOST_FILES).collect()
}

fn linked<'a>(text: &'a str, site: &'a Url) -> impl Iterator<Item = Upload> + 'a {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:https?://|/?attachments/)[^\s<>()"'`\]]+"#).expect("a valid pattern")
    });
    ADDRESS.find_iter(text).filter_map(|address| at(address.as_str().trim_end_matches(['.', ',']), site))
}

fn at(address: &str, site: &Url) -> Option<Upload> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let repo = r"[\w.-]+/[\w.-]+";
        let pattern = format!(
            r"^(?:(?:user-attachments/assets|attachments|{repo}/assets/[0-9]+|storage/user/[0-9]+/files)/[0-9a-f-]+|(?:user-attachments|{repo})/files/[0-9]+/[^/?#]+)$"
        );
        Regex::new(&pattern).expect("a valid pattern")
    });
    // Parsed first, so that `..` is resolved before anything is compared.
    let url = String::from(site.join(address.trim_start_matches('/')).ok()?);
    let is_upload = match url.strip_prefix(site.as_str()) {
        Some(path) => PATH.is_match(path) && !path.starts_with("api/"),
        None => site.host_str() == Some("github.com") && url.starts_with(OLD_PICTURES),
    };
    is_upload.then(|| Upload { name: url.rsplit('/').next().unwrap_or_default().to_owned(), url })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn check(api: &str, text: &str) -> Vec<String> {
        linked(text, &site_of(&api.parse().unwrap()).unwrap()).map(|upload| upload.url).collect()
    }

    #[test]
    fn only_the_hosts_own_uploads_count() {
        for url in [
            "https://github.com/user-attachments/assets/0a-1b",
            "https://github.com/user-attachments/files/12/app.log",
            "https://github.com/acme/calc/assets/12/0a-1b",
            "https://user-images.githubusercontent.com/1/2.png",
        ] {
            assert_eq!(check("https://api.github.com", &format!("<img src=\"{url}\">")), [url]);
        }
        assert_eq!(
            check("https://example.com/git/api/v1", "![a](/attachments/0a-1b)"),
            ["https://example.com/git/attachments/0a-1b"]
        );
        for url in [
            "https://github.com/acme/calc/raw/main/.env",
            "https://github.com/user-attachments/files/1/../../../settings",
            "https://github.com.example.org/user-attachments/assets/0a",
            "https://github.com@example.org/user-attachments/assets/0a",
            "http://github.com/user-attachments/assets/0a",
        ] {
            assert_eq!(check("https://api.github.com", url), [""; 0], "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_leads_off_the_host(
            text in r"(https://example\.com|https://)?(example\.org|/attachments/0a|[/\\@:. ]|\.\.|%2e|两){0,8}"
        ) {
            for url in check("https://example.com/api/v3", &text) {
                prop_assert!(url.starts_with("https://example.com/attachments/0a"), "{url}");
            }
        }
    }
}
