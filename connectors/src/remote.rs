//! What a repository's `url` says about where it is.

use std::path::Path;

use url::Url;

pub fn is_local(url: &str) -> bool {
    Path::new(url).is_absolute()
}

/// Whether `url` is a repository on the host whose API is at `api`.
pub fn is_hosted_at(url: &str, api: &Url) -> bool {
    let api_host = api.host_str().unwrap_or_default();
    let is_host = |host: &str| {
        [api_host, api_host.trim_start_matches("api.")].iter().any(|known| known.eq_ignore_ascii_case(host))
    };
    match Url::parse(url) {
        Ok(url) if url.scheme() == "file" => true,
        Ok(url) if url.has_host() => url.host_str().is_some_and(is_host),
        // `user@host:path`
        _ => {
            !is_local(url)
                && url.split(':').next().and_then(|login| login.rsplit('@').next()).is_some_and(is_host)
        }
    }
}

/// The token goes only to its own host, and in the clear only if the API takes it so too.
pub fn takes_token(url: &str, api: &Url) -> bool {
    is_hosted_at(url, api)
        && (url.starts_with("https://") || (url.starts_with("http://") && api.scheme() == "http"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_stays_with_its_host() {
        let api = &"https://api.github.com".parse().unwrap();
        let check = |url| (is_hosted_at(url, api), takes_token(url, api));
        assert_eq!(check("https://GitHub.com/a/b.git"), (true, true));
        assert_eq!(check("git@github.com:a/b.git"), (true, false));
        assert_eq!(check("http://github.com/a/b"), (true, false));
        for elsewhere in [
            "https://github.com.example.org/a/b",
            "https://github.com@example.org/a/b",
            "/srv/github.com:a",
            "git@example.org:a",
        ] {
            assert_eq!(check(elsewhere), (false, false), "{elsewhere}");
        }
    }
}
