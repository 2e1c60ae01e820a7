//! Where a submodule may be fetched from. Its address is a file's word, which anyone may have written.

use url::Url;

/// A path, `user@host:path` or a URL, in one form.
pub fn parse(address: &str) -> Option<Url> {
    let url = if crate::remote::is_local(address) {
        Url::parse(Url::from_file_path(address).ok()?.as_str())
    } else if address.contains("://") {
        Url::parse(address)
    } else {
        let (login, path) = address.split_once(':')?;
        Url::parse(&format!("ssh://{login}/{}", path.trim_start_matches('/')))
    };
    let is_plain = |url: &Url| url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    url.ok().filter(|url| ["https", "http", "ssh", "file"].contains(&url.scheme()) && is_plain(url))
}

/// The URL to fetch, or why there is none.
pub fn locate(address: &str, parent: &Url, listed: &[String], public: bool) -> Result<Url, &'static str> {
    let url = if address.starts_with("./") || address.starts_with("../") {
        let folder = Url::parse(&format!("{}/", parent.as_str().trim_end_matches('/')));
        folder.and_then(|folder| folder.join(address)).ok().and_then(|url| parse(url.as_str()))
    } else {
        parse(address)
    };
    let mut url = url.ok_or("its url is not a plain path, SSH or HTTP address")?;
    let on_own_host = url.has_host() && url.host_str() == parent.host_str();
    if on_own_host && url.scheme() != parent.scheme() {
        // The way that reaches the repository reaches its neighbours.
        let path = url.path().to_owned();
        url = parent.clone();
        url.set_path(&path);
    }
    let is_listed = listed.iter().filter_map(|place| parse(place)).any(|place| is_under(&url, &place));
    if !(is_listed || (on_own_host && url.port() == parent.port())) {
        return Err("it is not on the repository's host, nor under submodules_from");
    }
    match url.scheme() {
        "file" if public => Err(NOT_PUBLIC),
        // A key would open private repositories too.
        "ssh" if public => {
            parse(&format!("https://{}{}", url.host_str().unwrap_or_default(), url.path())).ok_or(NOT_PUBLIC)
        }
        _ => Ok(url),
    }
}

pub const NOT_PUBLIC: &str = "the repository is public, and it is not";

fn is_under(url: &Url, place: &Url) -> bool {
    // Git would decode `..%2F`.
    !url.path().to_lowercase().contains("%2f")
        && (url.scheme(), url.host_str(), url.port()) == (place.scheme(), place.host_str(), place.port())
        && std::path::Path::new(url.path()).starts_with(place.path())
}

/// As its host's API knows it: `owner/name`.
pub fn name(url: &Url) -> String {
    let mut parts = url.path().trim_end_matches('/').trim_end_matches(".git").rsplit('/');
    let name = parts.next().unwrap_or_default();
    format!("{}/{name}", parts.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(parent: &str, address: &str, public: bool) -> Option<String> {
        let listed = ["https://other.example/team", "/srv/shared"].map(String::from);
        locate(address, &parse(parent).unwrap(), &listed, public).ok().map(String::from)
    }

    #[test]
    fn a_submodule_comes_from_its_parents_host_or_a_listed_place() {
        let shop = "https://git.example/acme/shop.git";
        for address in ["../lib.git", "git@git.example:acme/lib.git", "http://git.example/acme/lib.git"] {
            assert_eq!(check(shop, address, false).unwrap(), "https://git.example/acme/lib.git");
        }
        assert_eq!(check("/srv/shop", "../shared/lib", false).unwrap(), "file:///srv/shared/lib");
        assert!(check(shop, "https://other.example/team/lib", false).is_some());
        for address in [
            "/srv/private",
            "file:///srv/shared/../private",
            "/srv/shared/../private",
            "file:///srv/shared/..%2Fprivate",
            "https://git.example:8443/acme/lib",
            "https://git.example@other.example/lib",
            "https://other.example/team-b/lib",
            "ext::sh -c true",
            "--upload-pack=true",
        ] {
            assert_eq!(check(shop, address, false), None, "{address}");
        }
        assert_eq!(check("/srv/shop", "../private", false), None);
    }

    #[test]
    fn a_public_repositorys_submodule_is_reached_as_anyone_would() {
        assert_eq!(
            check("git@git.example:acme/shop", "../lib", true).unwrap(),
            "https://git.example/acme/lib"
        );
        assert_eq!(check("https://git.example/acme/shop", "/srv/shared/lib", true), None);
    }
}
